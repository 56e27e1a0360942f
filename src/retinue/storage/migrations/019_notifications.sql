-- An outbox of what people are to be told. It is coordination between processes, and no part of the record.
--
-- A row is added with no receiver, in the transaction of what it tells. A worker then replaces it with one row for
-- each receiver in its `retinue.yaml` that wants it, and removes such a row once the receiver has taken it.
-- There is no foreign key, so that a row outlives the archiving of its run.
CREATE TABLE retinue.notifications (
    notification_id text PRIMARY KEY DEFAULT gen_random_uuid()::text,
    run_id          text NOT NULL,
    task_queue      text NOT NULL,
    type            text NOT NULL,
    details         text NOT NULL,  -- a JSON object with no content, and with the labels as `runs` holds them
    review_id       text,
    receiver        text,
    tries           int NOT NULL DEFAULT 0,
    error           text,  -- of the last try
    created_at      timestamptz NOT NULL DEFAULT clock_timestamp(),
    due_at          timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX notifications_by_receiver ON retinue.notifications (receiver, due_at);

-- A wrapped command has a task queue of its own, whose worker ends with it. Ordinary workers send what that one leaves.
CREATE FUNCTION retinue.sends_for(worker_queue text, run_queue text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT worker_queue = run_queue OR starts_with(run_queue, 'retinue-wrap-') AND NOT starts_with(worker_queue, 'retinue-wrap-')
$$;

INSERT INTO retinue.notifications (run_id, task_queue, type, details, review_id, created_at)
SELECT run_id, r.task_queue, 'review', json_build_object('team', r.team, 'labels', r.labels), review_id, v.opened_at
FROM retinue.reviews v JOIN retinue.runs r USING (run_id) WHERE v.decision IS NULL AND NOT v.announced;

ALTER TABLE retinue.reviews DROP COLUMN announced, DROP COLUMN announced_at;
