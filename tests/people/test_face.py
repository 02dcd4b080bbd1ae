import matplotlib.cbook
import numpy as np
import pytest
from PIL import ExifTags, Image

from earmark import EarmarkError
from earmark.core.recording import Recording
from earmark.people.face import FaceExtractor
from earmark.people.images import iter_images

ROTATE_CLOCKWISE = 6  # the EXIF orientation value


def read_image(path):
    ((_, image),) = iter_images(Recording(path.name, str(path)), step_s=1)
    return image


@pytest.fixture(scope="module")
def portrait():
    return Image.open(matplotlib.cbook.get_sample_data("grace_hopper.jpg"))


def test_head_crop_is_invariant_to_exif_orientation_and_size(portrait, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = ROTATE_CLOCKWISE
    portrait.rotate(90, expand=True).save(tmp_path / "phone.jpg", exif=exif, quality=95)
    portrait.resize((2048, 2400)).save(tmp_path / "large.png", compress_level=0)
    heads = [
        next(FaceExtractor("").iter_head_crops(read_image(path))) for path in tmp_path.iterdir()
    ]
    assert np.corrcoef([head.ravel() for head in heads])[0, 1] > 0.8


def test_truncated_photograph_is_rejected(portrait, tmp_path):
    portrait.save(path := tmp_path / "truncated.jpg", quality=95)
    path.write_bytes(path.read_bytes()[:30_000])
    with pytest.raises(EarmarkError, match="damaged"):
        read_image(path)


def test_noise_contains_no_face():
    noise = np.random.default_rng(0).integers(256, size=(300, 400), dtype="u1")
    assert not list(FaceExtractor("").iter_head_crops(noise))


def test_every_head_is_cropped_and_the_largest_is_first(portrait):
    image, gray = Image.new("L", (900, 600), 90), portrait.convert("L")
    image.paste(gray.resize((340, 400)), (0, 100))
    image.paste(gray.point(lambda level: level // 2), (380, 0))
    extractor = FaceExtractor("")
    (expected,) = extractor.iter_head_crops(np.asarray(gray))
    larger, smaller = extractor.iter_head_crops(np.asarray(image))
    correlations = np.corrcoef([expected.ravel(), larger.ravel(), smaller.ravel()])[0]
    assert correlations.min() > 0.7
    assert larger.max() < 128 < smaller.max()
