-- The register of runs: a row when an execution is added, when it is sealed, and when its run is archived.
--
-- It outlives the runs, so `verify --all` can tell that one is gone. The seal over all runs is a hash chain over these
-- rows in the order of `n`. `integrity/register.py` computes it.
CREATE TABLE retinue.register (
    n       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    entry   text NOT NULL CONSTRAINT known_entry CHECK (entry IN ('added', 'sealed', 'archived')),
    run_id  text NOT NULL,
    root_id text,  -- null with 'archived', which is of all executions so far
    seal    text   -- null with 'added'
);

-- An execution that is imported has ended, and so gets both of its rows at once.
CREATE FUNCTION retinue.register_execution() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog SET enable_seqscan = off SET jit = off AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext('retinue.register'));
    IF TG_OP = 'INSERT' THEN
        INSERT INTO retinue.register (entry, run_id, root_id) VALUES ('added', NEW.run_id, NEW.task_id);
    END IF;
    IF NEW.ended_at IS NOT NULL THEN
        INSERT INTO retinue.register (entry, run_id, root_id, seal)
        SELECT 'sealed', NEW.run_id, NEW.task_id, hash FROM retinue.events
        WHERE task_id = NEW.task_id AND event_type = 'run_finished';
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION retinue.register_archive() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext('retinue.register'));
    INSERT INTO retinue.register (entry, run_id, seal) VALUES ('archived', NEW.run_id, NEW.seal);
    RETURN NULL;
END $$;

-- A number is drawn before its row commits. So this waits for the writers that have drawn one, and no row can later
-- appear below its answer. The triggers run at the commit, which keeps that wait short.
CREATE FUNCTION retinue.register_end() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('retinue.register'));
    RETURN (SELECT coalesce(max(n), 0) FROM retinue.register);
END $$;

-- These come before the rows that exist are entered: creating a trigger keeps other writers out until the commit.
CREATE CONSTRAINT TRIGGER registered_when_added AFTER INSERT ON retinue.tasks INITIALLY DEFERRED FOR EACH ROW
WHEN (NEW.parent_id IS NULL) EXECUTE FUNCTION retinue.register_execution();
CREATE CONSTRAINT TRIGGER registered_when_sealed AFTER UPDATE ON retinue.tasks INITIALLY DEFERRED FOR EACH ROW
WHEN (NEW.parent_id IS NULL AND OLD.ended_at IS NULL AND NEW.ended_at IS NOT NULL)
EXECUTE FUNCTION retinue.register_execution();
CREATE CONSTRAINT TRIGGER registered AFTER INSERT ON retinue.erasures INITIALLY DEFERRED FOR EACH ROW
WHEN (NEW.action = 'archive') EXECUTE FUNCTION retinue.register_archive();

INSERT INTO retinue.register (entry, run_id, root_id)
SELECT 'added', run_id, task_id FROM retinue.tasks WHERE parent_id IS NULL ORDER BY n;
INSERT INTO retinue.register (entry, run_id, root_id, seal)
SELECT 'sealed', t.run_id, t.task_id, e.hash FROM retinue.tasks t JOIN retinue.events e USING (task_id)
WHERE t.parent_id IS NULL AND e.event_type = 'run_finished' ORDER BY t.n;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON retinue.register
EXECUTE FUNCTION retinue.refuse_change();

-- The executions that came from an export, and whose team nobody has said to trust. A row outlives its run, so that
-- archiving a run and importing it again does not make it the database's own.
CREATE TABLE retinue.untrusted (root_id text PRIMARY KEY);

-- Null means that a token does not expire, and that it holds for all teams.
ALTER TABLE retinue.tokens ADD COLUMN expires_at timestamptz, ADD COLUMN teams text[];

-- It now takes several teams, for such a token.
DROP FUNCTION retinue.runs_in;
CREATE FUNCTION retinue.runs_in(teams text[], since timestamptz, until timestamptz, labels text[] DEFAULT NULL)
RETURNS SETOF retinue.runs LANGUAGE sql STABLE AS $$
    SELECT * FROM retinue.runs r
    WHERE ($1 IS NULL OR r.team = ANY ($1)) AND ($2 IS NULL OR r.created_at >= $2) AND ($3 IS NULL OR r.created_at < $3)
      AND retinue.has_labels(r.labels, $4)
$$;
