-- Coordination between workers. None of it is part of the record.

-- Behind a pooler such as PgBouncer, a worker's connections say nothing about whether it lives.
ALTER TABLE retinue.workers ADD COLUMN pooled boolean NOT NULL DEFAULT false;

-- Executions whose spans are being sent to OpenTelemetry. A row goes when its last span has.
CREATE TABLE retinue.traces (
    root_id    text PRIMARY KEY REFERENCES retinue.tasks ON DELETE CASCADE,
    run_id     text NOT NULL,
    task_queue text NOT NULL,
    taken      bigint NOT NULL DEFAULT 0  -- `events.n` up to which some worker has taken the events
);
