-- name: open
INSERT INTO retinue.reviews (review_id, run_id, task_id, position, kind, subject, decisions, otherwise, deadline_at)
VALUES ($review_id, $run_id, $task_id, $position, $kind, $subject, $decisions, $otherwise,
        clock_timestamp() + make_interval(secs => $seconds))
ON CONFLICT DO NOTHING;

-- name: get
SELECT * FROM retinue.reviews WHERE review_id = $review_id;

-- name: of_task
SELECT *, extract(epoch FROM deadline_at - clock_timestamp())::float8 AS seconds_left
FROM retinue.reviews WHERE task_id = $task_id AND review_id NOT IN (SELECT unnest($known::text[]));

-- name: of_tasks
SELECT v.* FROM retinue.reviews v JOIN retinue.runs r USING (run_id)
WHERE task_id = ANY ($task_ids::text[]) AND r.forgotten_at IS NULL;

-- name: decide
UPDATE retinue.reviews
SET decision = $decision, answer = $answer, request_id = $request_id, decided_at = clock_timestamp()
WHERE review_id = $review_id;

-- name: withdraw
UPDATE retinue.reviews SET decision = 'cancelled', decided_at = clock_timestamp()
WHERE task_id = ANY ($task_ids::text[]) AND decision IS NULL;
