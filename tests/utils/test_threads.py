from earmark.utils.threads import create_thread_mapper


def test_thread_mapper_preserves_order_and_bounds_prefetching():
    source = iter(range(1000))
    with create_thread_mapper(3) as mapper:
        squares = mapper(lambda value: value * value, source)
        assert [next(squares) for _ in range(5)] == [0, 1, 4, 9, 16]
        assert next(source) < 20
