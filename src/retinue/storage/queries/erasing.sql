-- name: record
-- Opens the guard on the run's events until this transaction ends.
INSERT INTO retinue.erasures (run_id, action, seal, detail) VALUES ($1, $2, $3, $4);

-- name: of_run
SELECT * FROM retinue.erasures WHERE run_id = $1 ORDER BY erased_at DESC;

-- name: due
-- Finished runs that ended over $1 seconds ago, oldest first. The newest $2 stay, and so does each schedule's last
-- success, which its next run reads as `run.previous`.
WITH finished AS (
    SELECT run_id, ended_at, row_number() OVER (ORDER BY ended_at DESC) AS place,
           schedule IS NOT NULL AND status = 'succeeded'
               AND row_number() OVER (PARTITION BY schedule, status ORDER BY created_at DESC) = 1 AS needed
    FROM retinue.run_states WHERE ended_at IS NOT NULL
)
SELECT run_id FROM finished
WHERE place > $2 AND NOT needed AND extract(epoch FROM clock_timestamp() - ended_at) > $1::float8 ORDER BY ended_at;

-- name: open_forks
SELECT run_id FROM retinue.run_states WHERE forked_from = $1 AND ended_at IS NULL ORDER BY created_at;

-- name: extent
-- Once a run has ended, whatever changes it adds an event.
SELECT count(*) FROM retinue.events WHERE run_id = $1;

-- name: relatives
-- The forks of run $1, their forks, and so on; and the same for the runs that it comes from.
SELECT other.run_id FROM retinue.runs me JOIN retinue.runs other USING (lineage)
WHERE me.run_id = $1 AND other.run_id <> $1 AND other.forgotten_at IS NULL ORDER BY other.created_at;

-- name: remove
WITH own AS (SELECT task_id FROM retinue.tasks WHERE run_id = $1),
    attempts   AS (DELETE FROM retinue.attempts WHERE task_id IN (TABLE own)),
    calls      AS (DELETE FROM retinue.calls WHERE task_id IN (TABLE own)),
    artifacts  AS (DELETE FROM retinue.artifacts WHERE task_id IN (TABLE own)),
    reviews    AS (DELETE FROM retinue.reviews WHERE run_id = $1),
    effects    AS (DELETE FROM retinue.effects WHERE run_id = $1),
    executions AS (DELETE FROM retinue.executions WHERE run_id = $1),
    permits    AS (DELETE FROM retinue.permits WHERE run_id = $1 AND state <> 'settled'),
    notices    AS (DELETE FROM retinue.notices WHERE run_id = $1),
    events     AS (DELETE FROM retinue.events WHERE run_id = $1),
    tasks      AS (DELETE FROM retinue.tasks WHERE run_id = $1)
DELETE FROM retinue.runs WHERE run_id = $1;

-- name: blank
-- Erases the content of run $1, but for the bodies of events of the types $2. A digest must go too: another run may
-- hold the same snapshot, now or later.
WITH own AS (
    UPDATE retinue.tasks
    SET input = '', definition = '', output = CASE WHEN output IS NOT NULL THEN '' END, options = NULL, error = NULL,
        reasoning = NULL, review = NULL
    WHERE run_id = $1 RETURNING task_id
),
    attempts  AS (UPDATE retinue.attempts SET error = NULL WHERE task_id IN (TABLE own) AND error IS NOT NULL),
    spend     AS (UPDATE retinue.calls SET arguments = NULL, result = NULL, reasoning = NULL, basis = '', replay = false
                  WHERE task_id IN (TABLE own) AND kind IN ('model', 'tool', 'library')),
    calls     AS (DELETE FROM retinue.calls WHERE task_id IN (TABLE own) AND kind NOT IN ('model', 'tool', 'library')),
    artifacts AS (DELETE FROM retinue.artifacts WHERE task_id IN (TABLE own)),
    reviews   AS (DELETE FROM retinue.reviews WHERE run_id = $1),
    effects   AS (DELETE FROM retinue.effects WHERE run_id = $1),
    run       AS (UPDATE retinue.runs SET forgotten_at = coalesce(forgotten_at, clock_timestamp()) WHERE run_id = $1),
    events    AS (UPDATE retinue.events SET reasoning = NULL, payload = NULL, salt = NULL
                  WHERE run_id = $1 AND salt IS NOT NULL AND event_type <> ALL ($2::text[]) RETURNING 1)
SELECT count(*) FROM events;

-- name: events_of_type
SELECT * FROM retinue.events WHERE run_id = $1 AND event_type = $2;

-- name: release
-- Run or schedule $1 lets go of its snapshots, except $2. A run that is on record and not forgotten never does.
WITH released AS (
    DELETE FROM retinue.run_snapshots WHERE run_id = $1 AND digest <> ALL ($2::text[])
      AND NOT EXISTS (SELECT FROM retinue.runs WHERE run_id = $1 AND forgotten_at IS NULL) RETURNING digest
)
INSERT INTO retinue.released_snapshots SELECT digest FROM released ORDER BY digest ON CONFLICT DO NOTHING;

-- name: lock_snapshots
-- Waits for every writer, each of which holds this lock shared. The timeouts keep them from queueing behind it for long.
SELECT set_config('idle_in_transaction_session_timeout', '20s', true), set_config('lock_timeout', '1s', true),
       pg_advisory_xact_lock(hashtext('retinue.snapshots'));

-- name: collect
WITH batch AS (
    DELETE FROM retinue.released_snapshots
    WHERE digest = ANY (ARRAY(SELECT digest FROM retinue.released_snapshots LIMIT $1)) RETURNING digest
), removed AS (
    DELETE FROM retinue.snapshots s WHERE digest = ANY (ARRAY(TABLE batch))
      AND NOT EXISTS (SELECT FROM retinue.run_snapshots held WHERE held.digest = s.digest) RETURNING 1
)
SELECT (SELECT count(*) FROM batch) AS seen, (SELECT count(*) FROM removed) AS removed;

-- name: ownerless
-- Who has held snapshots for over an hour without being a run: a schedule, or a workflow that never became one.
SELECT run_id FROM retinue.run_snapshots held
WHERE NOT EXISTS (SELECT FROM retinue.runs r WHERE r.run_id = held.run_id)
GROUP BY run_id HAVING max(kept_at) < now() - interval '1 hour';

-- name: newest_execution
SELECT * FROM retinue.executions ORDER BY started_at DESC LIMIT 1;
