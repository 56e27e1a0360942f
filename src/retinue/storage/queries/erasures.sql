-- name: record
INSERT INTO retinue.erasures (run_id, action, seal, detail) VALUES ($run_id, $action, $seal, $detail);

-- name: check_rights
INSERT INTO retinue.erasures (run_id) SELECT '' WHERE false;

-- name: of_run
SELECT * FROM retinue.erasures WHERE run_id = $run_id ORDER BY erased_at DESC;

-- name: due_for_archive
WITH finished AS (
    SELECT run_id, ended_at, row_number() OVER (ORDER BY ended_at DESC) AS place,
           thread IS NOT NULL AND status = 'succeeded'
               AND row_number() OVER (PARTITION BY thread, status ORDER BY created_at DESC) = 1 AS needed
    FROM retinue.run_states WHERE ended_at IS NOT NULL
)
SELECT run_id FROM finished
WHERE place > $keep AND NOT needed
  AND extract(epoch FROM clock_timestamp() - ended_at) > $older_than::float8 ORDER BY ended_at;

-- name: open_fork
SELECT run_id FROM retinue.run_states WHERE forked_from = $run_id AND ended_at IS NULL ORDER BY created_at;

-- name: event_count
SELECT count(*) FROM retinue.events WHERE run_id = $run_id;

-- name: related_runs
SELECT other.run_id FROM retinue.runs me JOIN retinue.runs other
    ON other.lineage = me.lineage
    OR coalesce(other.thread, other.schedule) = coalesce(me.thread, me.schedule) AND other.created_at > me.created_at
WHERE me.run_id = $run_id AND other.run_id <> $run_id AND other.forgotten_at IS NULL ORDER BY other.created_at;

-- name: delete_run
WITH own AS (SELECT task_id FROM retinue.tasks WHERE run_id = $run_id),
    attempts   AS (DELETE FROM retinue.attempts WHERE task_id IN (TABLE own)),
    calls      AS (DELETE FROM retinue.calls WHERE task_id IN (TABLE own)),
    artifacts  AS (DELETE FROM retinue.artifacts WHERE task_id IN (TABLE own)),
    reviews    AS (DELETE FROM retinue.reviews WHERE run_id = $run_id),
    executions AS (DELETE FROM retinue.executions WHERE run_id = $run_id),
    permits    AS (DELETE FROM retinue.permits WHERE run_id = $run_id AND state <> 'settled'),
    notices    AS (DELETE FROM retinue.notices WHERE run_id = $run_id),
    pieces     AS (DELETE FROM retinue.pieces WHERE run_id = $run_id),
    events     AS (DELETE FROM retinue.events WHERE run_id = $run_id),
    tasks      AS (DELETE FROM retinue.tasks WHERE run_id = $run_id)
DELETE FROM retinue.runs WHERE run_id = $run_id;

-- name: erase_content
-- Digests are erased too, because another run may hold the same snapshot, now or later.
WITH own AS (
    UPDATE retinue.tasks
    SET input = '', definition = '', output = CASE WHEN output IS NOT NULL THEN '' END, options = NULL, error = NULL,
        reasoning = NULL, review = NULL
    WHERE run_id = $run_id RETURNING task_id
),
    attempts  AS (UPDATE retinue.attempts SET error = NULL WHERE task_id IN (TABLE own) AND error IS NOT NULL),
    spend     AS (UPDATE retinue.calls SET arguments = NULL, result = NULL, reasoning = NULL, basis = '', replay = false
                  WHERE task_id IN (TABLE own) AND kind IN ('model', 'tool', 'library')),
    calls     AS (DELETE FROM retinue.calls WHERE task_id IN (TABLE own) AND kind NOT IN ('model', 'tool', 'library')),
    artifacts AS (DELETE FROM retinue.artifacts WHERE task_id IN (TABLE own)),
    reviews   AS (DELETE FROM retinue.reviews WHERE run_id = $run_id),
    messages  AS (DELETE FROM retinue.messages WHERE run_id = $run_id),
    waits     AS (DELETE FROM retinue.waits WHERE run_id = $run_id),
    pieces    AS (DELETE FROM retinue.pieces WHERE run_id = $run_id),
    unsent    AS (DELETE FROM retinue.notifications WHERE run_id = $run_id),
    run       AS (UPDATE retinue.runs SET forgotten_at = coalesce(forgotten_at, clock_timestamp()), labels = '{}'
                  WHERE run_id = $run_id),
    events    AS (UPDATE retinue.events SET reasoning = NULL, payload = NULL, salt = NULL
                  WHERE run_id = $run_id AND salt IS NOT NULL AND event_type <> ALL ($kept_event_types::text[])
                  RETURNING 1)
SELECT count(*) FROM events;

-- name: seal_events
SELECT * FROM retinue.events WHERE run_id = $run_id AND event_type IN ('tasks_sealed', 'run_finished');

-- name: release_snapshots
WITH released AS (
    DELETE FROM retinue.run_snapshots WHERE run_id = $holder AND digest <> ALL ($kept_digests::text[])
      AND NOT EXISTS (SELECT FROM retinue.runs WHERE run_id = $holder AND forgotten_at IS NULL) RETURNING digest
)
INSERT INTO retinue.released_snapshots SELECT digest FROM released ORDER BY digest ON CONFLICT DO NOTHING;

-- name: lock_snapshots
-- Every writer holds this lock shared. The timeouts keep writers from queueing behind this transaction for long.
SELECT set_config('idle_in_transaction_session_timeout', '20s', true), set_config('lock_timeout', '1s', true),
       pg_advisory_xact_lock(hashtext('retinue.snapshots'));

-- name: delete_released
WITH batch AS (
    DELETE FROM retinue.released_snapshots
    WHERE digest = ANY (ARRAY(SELECT digest FROM retinue.released_snapshots LIMIT $limit)) RETURNING digest
), removed AS (
    DELETE FROM retinue.snapshots s WHERE digest = ANY (ARRAY(TABLE batch))
      AND NOT EXISTS (SELECT FROM retinue.run_snapshots held WHERE held.digest = s.digest) RETURNING 1
)
SELECT (SELECT count(*) FROM batch) AS examined, (SELECT count(*) FROM removed) AS deleted;

-- name: holders_without_run
SELECT run_id FROM retinue.run_snapshots held
WHERE NOT EXISTS (SELECT FROM retinue.runs r WHERE r.run_id = held.run_id)
GROUP BY run_id HAVING max(kept_at) < now() - interval '1 hour';
