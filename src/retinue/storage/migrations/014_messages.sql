-- Messages that are sent to a run, the calls that wait for them, and threads of runs.
--
-- `messages` and `waits` are a run's mailbox. They are coordination: the record has each message as an event of the
-- run, and as a call of the task that took it. An import fills the mailbox from those.

CREATE TABLE retinue.messages (
    run_id   text NOT NULL REFERENCES retinue.runs ON DELETE CASCADE,
    key      text NOT NULL,  -- digest of its name and its id
    n        bigint GENERATED ALWAYS AS IDENTITY,
    name     text NOT NULL,  -- a digest, since a name may hold content
    body     text NOT NULL,  -- snapshot of {name, id, value, by}
    held_for text,           -- the wait that it has woken; it is free again if that wait's task ends without it
    taken    boolean NOT NULL DEFAULT false,
    PRIMARY KEY (run_id, key)
);
CREATE INDEX untaken_messages ON retinue.messages (run_id, name, n) WHERE NOT taken;
CREATE INDEX messages_by_wait ON retinue.messages (held_for) WHERE held_for IS NOT NULL;

-- A call that waits for a message, or for its deadline alone.
CREATE TABLE retinue.waits (
    wait_id     text PRIMARY KEY,
    run_id      text NOT NULL REFERENCES retinue.runs ON DELETE CASCADE,
    task_id     text NOT NULL,
    name        text,  -- as in `messages`; null for a sleep
    subject     text NOT NULL,  -- snapshot of {name, schema}
    opened_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
    deadline_at timestamptz,
    closed      boolean NOT NULL DEFAULT false  -- its call is in the journal, or its task has ended
);
CREATE INDEX waits_by_run ON retinue.waits (run_id);
CREATE INDEX open_waits_by_name ON retinue.waits (run_id, name, opened_at) WHERE NOT closed;
CREATE INDEX open_waits_by_task ON retinue.waits (task_id) WHERE NOT closed;

-- A run that a schedule started is in the thread of that name, unless it was given another.
ALTER TABLE retinue.runs ADD COLUMN thread text;
CREATE INDEX runs_by_thread ON retinue.runs (coalesce(thread, schedule), created_at)
WHERE coalesce(thread, schedule) IS NOT NULL;

-- The view of migration 007, with the thread at the end.
CREATE OR REPLACE VIEW retinue.run_states AS
SELECT r.run_id, r.trace_id, r.lineage, r.team, r.root_id, r.forked_from, r.schedule, r.task_queue, r.budget_tokens,
       r.budget_usd, r.input_tokens, r.output_tokens, r.usd, r.created_at, r.forgotten_at,
       t.revision, t.input, t.output, t.error, t.error_type, t.definition, t.options, t.head, t.out_of_budget,
       t.started_at, t.updated_at, t.ended_at,
       CASE WHEN t.status = 'running'
                 AND EXISTS (SELECT FROM retinue.reviews v WHERE v.run_id = r.run_id AND v.decision IS NULL)
            THEN 'needs_review' ELSE t.status END AS status,
       r.cached_tokens, coalesce(r.thread, r.schedule) AS thread
FROM retinue.runs r JOIN retinue.tasks t ON t.task_id = r.root_id;

ALTER TABLE retinue.tokens DROP CONSTRAINT known_role,
    ADD CONSTRAINT known_role CHECK (role IN ('sender', 'viewer', 'reviewer', 'operator'));
