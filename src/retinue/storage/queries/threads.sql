-- name: lock
SELECT pg_advisory_xact_lock(hashtext('retinue.threads'), hashtext(coalesce(thread, schedule)))::text
FROM retinue.runs WHERE run_id = $run_id AND coalesce(thread, schedule) IS NOT NULL;

-- name: first_open
-- It starts from the open runs, which are few however long the thread is.
SELECT r.* FROM retinue.tasks t JOIN retinue.run_states r USING (run_id)
WHERE t.parent_id IS NULL AND t.ended_at IS NULL
  AND r.thread = (SELECT coalesce(thread, schedule) FROM retinue.runs WHERE run_id = $run_id)
ORDER BY r.created_at LIMIT 1;

-- name: last_good
SELECT * FROM retinue.run_states
WHERE thread = $thread AND status = 'succeeded' AND created_at < $created_before
  AND ($ended_by::timestamptz IS NULL OR ended_at <= $ended_by)
ORDER BY created_at DESC LIMIT 1;

-- name: wake
-- It is dated back, because no client is there to send it: the next worker to look finds it overdue.
INSERT INTO retinue.notices (run_id, body, created_at) VALUES ($run_id, $body, clock_timestamp() - interval '1 minute');

-- name: last_conversation
SELECT r.run_id, found.* FROM retinue.run_states r, LATERAL (
    SELECT c.result AS conversation, t.review FROM retinue.tasks t JOIN retinue.calls c USING (task_id)
    WHERE t.root_id = r.root_id AND t.key = $key AND t.agent = $agent AND t.status = 'succeeded'
      AND c.kind = 'library' AND c.name = 'conversation' AND c.replay
    ORDER BY c.n DESC LIMIT 1) found
WHERE r.thread = $thread AND r.status = 'succeeded' AND r.created_at <= $until
ORDER BY r.created_at DESC LIMIT 1;

-- name: has_other_teams
SELECT EXISTS (SELECT FROM retinue.run_states WHERE thread = $thread AND team <> ALL ($teams::text[]));
