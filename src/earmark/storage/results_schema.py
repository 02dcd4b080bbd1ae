"""The schema of the results database, as the migrations that lead to its current version."""

# Names and paths are stored as bytes, because on Linux they need not be valid Unicode.
_V1_TABLES = """
CREATE TABLE run (json TEXT NOT NULL);
CREATE TABLE recordings (
    path BLOB UNIQUE, name BLOB, digest TEXT, modified_ns INTEGER, problem TEXT, duration_s REAL,
    rate_hz INTEGER, expansion INTEGER, start TEXT, recorder TEXT, scores_bytes INTEGER,
    probabilities BLOB, id INTEGER PRIMARY KEY
);
CREATE INDEX by_name ON recordings (name, id);
CREATE INDEX by_digest ON recordings (digest);
CREATE INDEX with_problems ON recordings (name) WHERE problem != '';
CREATE TABLE candidates (
    recording INTEGER REFERENCES recordings ON DELETE CASCADE,
    onset_s REAL, offset_s REAL, label INTEGER, confidence REAL, general REAL, specific REAL,
    nearest INTEGER, cluster INTEGER, out_of_context INTEGER, sketch BLOB, example INTEGER,
    PRIMARY KEY (recording, onset_s, offset_s, label)
) WITHOUT ROWID;
CREATE INDEX by_confidence ON candidates (label, confidence);
CREATE INDEX by_cluster ON candidates (cluster, example) WHERE cluster NOT NULL;
CREATE TABLE counts (what TEXT, label TEXT, json TEXT, PRIMARY KEY (what, label));
CREATE TABLE written (path BLOB, digest BLOB, round INTEGER, PRIMARY KEY (path, digest));
"""
# Version 1 marks a damaged recording by a text in `problem`, and stores the thresholds that were
# passed to detection as the model's. So all its thresholds become the user's choice, and stay.
_V2_CHANGES = """
ALTER TABLE recordings ADD COLUMN changed_ns INTEGER;
ALTER TABLE recordings ADD COLUMN damaged INTEGER NOT NULL DEFAULT 0;
ALTER TABLE recordings ADD COLUMN gaps_s BLOB NOT NULL DEFAULT x'';
UPDATE recordings SET damaged = 1 WHERE problem != '' AND instr(problem, 'are missing');
UPDATE run SET json = json_set(json, '$.chosen_thresholds', json_patch(
    (
        SELECT json_group_object(label.value, run.json -> '$.model_thresholds' -> label.key)
        FROM json_each(run.json, '$.labels') AS label
    ),
    json -> '$.chosen_thresholds'
)) WHERE json_valid(json);
"""

MIGRATIONS = _V1_TABLES, _V2_CHANGES
