-- The rows up to this seq are not in `events`, to save space. They are still in `marks` and `search`.
ALTER TABLE threads ADD COLUMN dropped INTEGER NOT NULL DEFAULT 0;
