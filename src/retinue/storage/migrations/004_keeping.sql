-- Snapshots that a run has let go of. Those that no other run holds are deleted in short transactions of their own,
-- since deleting one holds up every writer.
CREATE TABLE retinue.released_snapshots (digest text PRIMARY KEY);

-- Tells a snapshot that waits for its run or schedule from one that was left behind.
ALTER TABLE retinue.run_snapshots ADD COLUMN kept_at timestamptz NOT NULL DEFAULT now();

CREATE INDEX runs_by_source ON retinue.runs (forked_from) WHERE forked_from IS NOT NULL;

-- A moment as it enters a digest: the same in every time zone and language.
CREATE FUNCTION retinue.micros(moment timestamptz) RETURNS bigint LANGUAGE sql STABLE
AS $$ SELECT (extract(epoch FROM moment) * 1000000)::bigint $$;
