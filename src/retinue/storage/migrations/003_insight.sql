-- What makes questions about a large record quick. Nothing here is part of the record: all of it can be derived.

CREATE INDEX tasks_by_age ON retinue.tasks (n);
CREATE INDEX failed_attempts ON retinue.attempts (task_id) WHERE status IN ('failed', 'timed_out', 'interrupted');
CREATE INDEX tasks_marked_wrong ON retinue.tasks (run_id) WHERE error_type = 'marked_wrong';
CREATE INDEX failed_calls ON retinue.calls (task_id) WHERE format = 'error';
CREATE INDEX acting_calls ON retinue.calls (task_id) WHERE effect <> 'read';

CREATE FUNCTION retinue.runs_in(team text, since timestamptz, until timestamptz)
RETURNS SETOF retinue.runs LANGUAGE sql STABLE AS $$
    SELECT * FROM retinue.runs r
    WHERE ($1 IS NULL OR r.team = $1) AND ($2 IS NULL OR r.created_at >= $2) AND ($3 IS NULL OR r.created_at < $3)
$$;

-- An ended execution's sums, so that `stats` reads a few rows for each and not every call.
-- For an execution with no rows here it calls `retinue.tally` itself.
CREATE TABLE retinue.tallies (
    root_id       text NOT NULL REFERENCES retinue.tasks ON DELETE CASCADE,
    scope         text NOT NULL,  -- 'agent', 'tool' or 'model'; one row of 'execution' says that the rest are there
    agent         text NOT NULL,
    name          text NOT NULL,
    version       text NOT NULL,
    count         bigint NOT NULL,
    ended         bigint NOT NULL,  -- not counting the cancelled
    failed        bigint NOT NULL,
    retried       bigint NOT NULL,
    retries       bigint NOT NULL,
    input_tokens  bigint NOT NULL,
    output_tokens bigint NOT NULL,
    usd           float8 NOT NULL,
    seconds       float4[]  -- of each that succeeded
);
CREATE INDEX tallies_by_root ON retinue.tallies (root_id);

-- Reused tasks and calls took no time and cost nothing, so they are left out.
-- Its plans may be made while the tables are empty, and are kept when they have grown: hence no sequential scans.
CREATE FUNCTION retinue.tally(root text) RETURNS SETOF retinue.tallies
LANGUAGE plpgsql STABLE ROWS 5 SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT root, 'agent', agent, agent, version, count(*), count(*) FILTER (WHERE status IN ('succeeded', 'failed', 'timed_out')),
           count(*) FILTER (WHERE status IN ('failed', 'timed_out')), count(*) FILTER (WHERE retry_count > 0),
           sum(retry_count), sum(input_tokens)::bigint, sum(output_tokens)::bigint, sum(usd),
           array_agg((SELECT date_part('epoch', max(a.ended_at - a.started_at))::float4 FROM retinue.attempts a
                      WHERE a.task_id = t.task_id AND a.status IN ('succeeded', 'suspended'))
           ) FILTER (WHERE status = 'succeeded')
    FROM retinue.tasks t WHERE root_id = root AND attempt > 0 GROUP BY agent, version
    UNION ALL
    SELECT root, c.kind, t.agent, c.name, '', count(*), count(*), count(*) FILTER (WHERE c.format = 'error'),
           count(*) FILTER (WHERE again), count(*) FILTER (WHERE again),
           sum(c.input_tokens)::bigint, sum(c.output_tokens)::bigint, coalesce(sum(c.usd), 0),
           array_agg(date_part('epoch', c.ended_at - c.started_at)::float4) FILTER (WHERE c.format <> 'error')
    FROM retinue.tasks t CROSS JOIN LATERAL (
        SELECT *, lag(format) OVER (PARTITION BY position ORDER BY n) = 'error' AS again FROM retinue.calls
        WHERE task_id = t.task_id AND attempt > 0 AND kind IN ('tool', 'model')) c
    WHERE t.root_id = root AND t.attempt > 0 GROUP BY c.kind, t.agent, c.name
    UNION ALL
    SELECT root, 'execution', '', '', '', 0, 0, 0, 0, 0, 0, 0, 0, NULL;
END $$;

-- With the owner's rights, so that those who write tasks need none on `tallies`.
CREATE FUNCTION retinue.retally() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog AS $$
BEGIN
    DELETE FROM retinue.tallies WHERE root_id = NEW.root_id;
    IF NEW.parent_id IS NULL THEN
        INSERT INTO retinue.tallies SELECT * FROM retinue.tally(NEW.root_id)
        WHERE EXISTS (SELECT FROM retinue.tasks WHERE task_id = NEW.root_id);
    END IF;
    RETURN NULL;
END $$;

-- An execution ends, or a task changes after its end: it is marked as wrong, or a late call comes on record.
CREATE TRIGGER tallied AFTER UPDATE ON retinue.tasks FOR EACH ROW
WHEN (CASE WHEN NEW.parent_id IS NULL THEN OLD.ended_at IS NULL AND NEW.ended_at IS NOT NULL
           ELSE OLD.ended_at IS NOT NULL AND OLD.seq <> NEW.seq END)
EXECUTE FUNCTION retinue.retally();

-- An import: by its commit, all of the execution is there.
CREATE CONSTRAINT TRIGGER tallied_on_arrival AFTER INSERT ON retinue.tasks INITIALLY DEFERRED FOR EACH ROW
WHEN (NEW.parent_id IS NULL AND NEW.ended_at IS NOT NULL) EXECUTE FUNCTION retinue.retally();

INSERT INTO retinue.tallies
SELECT x.* FROM retinue.tasks t, retinue.tally(t.task_id) x WHERE t.parent_id IS NULL AND t.ended_at IS NOT NULL;
