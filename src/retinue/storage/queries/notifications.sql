-- name: add
INSERT INTO retinue.notifications (run_id, task_queue, type, details, review_id)
VALUES ($run_id, $task_queue, $type, $details, $review_id);

-- name: unaddressed
SELECT n.* FROM retinue.notifications n
WHERE receiver IS NULL AND retinue.sends_for($task_queue, n.task_queue) ORDER BY due_at LIMIT 200;

-- name: address
WITH taken AS (DELETE FROM retinue.notifications WHERE notification_id = $notification_id RETURNING *)
INSERT INTO retinue.notifications (run_id, task_queue, type, details, review_id, receiver, created_at, due_at)
SELECT run_id, task_queue, copy.type, details, review_id, copy.receiver, copy.due_at, copy.due_at
FROM taken, unnest($receivers::text[], $types::text[], $due::timestamptz[]) AS copy (receiver, type, due_at);

-- name: claim
UPDATE retinue.notifications SET tries = tries + 1, due_at = clock_timestamp() + make_interval(secs => $seconds)
WHERE notification_id = (
    SELECT notification_id FROM retinue.notifications n
    WHERE receiver = $receiver AND due_at <= now() AND retinue.sends_for($task_queue, n.task_queue)
    ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING *;

-- name: postpone
UPDATE retinue.notifications SET error = $error, due_at = clock_timestamp() + make_interval(secs => $seconds)
WHERE notification_id = $notification_id;

-- name: remove
DELETE FROM retinue.notifications WHERE notification_id = $notification_id RETURNING true;

-- name: waiting
SELECT receiver, count(*) AS waiting, min(created_at) AS oldest,
       (array_agg(error ORDER BY due_at DESC) FILTER (WHERE error IS NOT NULL))[1] AS error
FROM retinue.notifications n
WHERE receiver IS NOT NULL AND created_at <= now() AND retinue.sends_for($task_queue, n.task_queue)
GROUP BY receiver ORDER BY receiver;

-- name: drop
WITH dropped AS (
    DELETE FROM retinue.notifications n
    WHERE receiver = $receiver AND created_at <= now() AND retinue.sends_for($task_queue, n.task_queue) RETURNING 1
)
SELECT count(*) FROM dropped;

-- name: sweep
DELETE FROM retinue.notifications n
WHERE receiver IS NULL AND task_queue = $task_queue AND created_at < now() - interval '10 minutes'
  AND NOT EXISTS (SELECT FROM retinue.reviews v WHERE v.review_id = n.review_id AND v.decision IS NULL);
