-- name: open
INSERT INTO retinue.reviews (review_id, run_id, task_id, position, kind, subject, decisions, otherwise, deadline_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, clock_timestamp() + make_interval(secs => $9)) ON CONFLICT DO NOTHING;

-- name: get
SELECT * FROM retinue.reviews WHERE review_id = $1;

-- name: of_task
SELECT *, extract(epoch FROM deadline_at - clock_timestamp())::float8 AS seconds_left
FROM retinue.reviews WHERE task_id = $1;

-- name: decide
UPDATE retinue.reviews SET decision = $2, answer = $3, request_id = $4, decided_at = clock_timestamp()
WHERE review_id = $1;

-- name: withdraw
UPDATE retinue.reviews SET decision = 'cancelled', decided_at = clock_timestamp()
WHERE task_id = ANY ($1::text[]) AND decision IS NULL;

-- name: claim_unannounced
-- Each try waits for as long as the review was old at the try before, so the pauses double.
UPDATE retinue.reviews SET announced_at = clock_timestamp() WHERE review_id IN (
    SELECT review_id FROM retinue.reviews v JOIN retinue.runs r USING (run_id)
    WHERE decision IS NULL AND NOT announced AND r.task_queue = $1
      AND (announced_at IS NULL OR clock_timestamp() > announced_at + (announced_at - opened_at) + interval '6 seconds')
    LIMIT 20 FOR UPDATE OF v SKIP LOCKED)
RETURNING *;

-- name: announced
UPDATE retinue.reviews SET announced = true WHERE review_id = $1;
