-- name: has_message
SELECT EXISTS (SELECT FROM retinue.messages WHERE run_id = $run_id AND key = $key);

-- name: message_count
SELECT count(*) FROM retinue.messages WHERE run_id = $run_id;

-- name: add_message
INSERT INTO retinue.messages (run_id, key, name, body, taken) VALUES ($run_id, $key, $name, $body, $taken);

-- name: free_messages
SELECT * FROM retinue.messages
WHERE run_id = $run_id AND ($name::text IS NULL OR name = $name) AND NOT taken AND held_for IS NULL
ORDER BY n LIMIT $limit;

-- name: hold
UPDATE retinue.messages SET held_for = $wait_id WHERE run_id = $run_id AND key = $key;

-- name: open_wait
INSERT INTO retinue.waits (wait_id, run_id, task_id, name, subject, deadline_at)
VALUES ($wait_id, $run_id, $task_id, $name, $subject, clock_timestamp() + make_interval(secs => $seconds))
ON CONFLICT DO NOTHING;

-- name: wait
SELECT w.*, extract(epoch FROM deadline_at - clock_timestamp())::float8 AS seconds_left,
       m.key AS message_key, m.body AS message_body
FROM retinue.waits w LEFT JOIN retinue.messages m ON m.held_for = w.wait_id WHERE w.wait_id = $wait_id;

-- name: unserved_waits
SELECT w.* FROM retinue.waits w
WHERE run_id = $run_id AND name = $name AND NOT closed
  AND NOT EXISTS (SELECT FROM retinue.messages m WHERE m.held_for = w.wait_id)
  AND (SELECT ended_at IS NULL FROM retinue.tasks t WHERE t.task_id = w.task_id)
ORDER BY opened_at;

-- name: waits_of_tasks
SELECT w.* FROM retinue.waits w
WHERE task_id = ANY ($task_ids::text[]) AND NOT closed
  AND NOT EXISTS (SELECT FROM retinue.messages m WHERE m.held_for = w.wait_id)
ORDER BY opened_at;

-- name: close_wait
WITH closed AS (UPDATE retinue.waits SET closed = true WHERE wait_id = $wait_id)
UPDATE retinue.messages SET taken = true WHERE held_for = $wait_id;

-- name: release
WITH left_behind AS (
    SELECT w.wait_id FROM retinue.messages m JOIN retinue.waits w ON w.wait_id = m.held_for
    WHERE m.run_id = $run_id AND NOT m.taken
      AND (SELECT ended_at IS NOT NULL FROM retinue.tasks t WHERE t.task_id = w.task_id)
), closed AS (UPDATE retinue.waits SET closed = true WHERE wait_id IN (TABLE left_behind))
UPDATE retinue.messages SET held_for = NULL WHERE held_for IN (TABLE left_behind) RETURNING name;

-- name: events
SELECT * FROM retinue.events WHERE run_id = $run_id AND payload IS NOT NULL AND event_type = 'message_received'
UNION ALL
SELECT * FROM retinue.events WHERE run_id = $run_id AND payload IS NOT NULL AND event_type = 'tool_call_finished'
  AND task_id IN (SELECT task_id FROM retinue.calls c JOIN retinue.tasks t USING (task_id)
                  WHERE t.run_id = $run_id AND c.name = 'receive')
ORDER BY n;
