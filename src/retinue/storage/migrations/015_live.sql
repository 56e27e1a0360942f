-- Hints, and text that is read while a model writes it.

-- A hint is an event of its task. The answer to each change counts them, so a running attempt need not ask.
CREATE INDEX hints_by_task ON retinue.events (task_id) WHERE event_type = 'hint_given';

-- The rest is coordination between processes, and no part of the record.

-- Who reads a run's stream. Readers of the same thing share a row, and renew it while they read.
CREATE TABLE retinue.listeners (
    run_id   text NOT NULL,
    task_key text NOT NULL,  -- empty for the whole run
    ends_at  timestamptz NOT NULL,
    PRIMARY KEY (run_id, task_key)
);

-- Masked text of model calls, written only while a run has a listener. `n` is drawn like that of an event, so one
-- number says how far a reader has got in both.
CREATE TABLE retinue.pieces (
    run_id     text NOT NULL,
    n          bigint NOT NULL DEFAULT nextval('retinue.events_n_seq'),
    piece_id   text NOT NULL UNIQUE,
    task_id    text NOT NULL,
    task_key   text NOT NULL,
    attempt    int NOT NULL,
    position   text NOT NULL,  -- of the call
    kind       text NOT NULL CONSTRAINT known_piece_kind CHECK (kind IN ('text', 'reasoning', 'discard')),
    key_id     text,           -- null: not encrypted
    body       bytea NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (run_id, n)
);

-- A piece is dropped if its request or its attempt has ended meanwhile, so none follows the event that says so.
CREATE FUNCTION retinue.add_pieces(given jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM retinue.lock_runs(ARRAY(SELECT DISTINCT piece ->> 'run_id' FROM jsonb_array_elements(given) piece));
    INSERT INTO retinue.pieces (run_id, piece_id, task_id, task_key, attempt, position, kind, key_id, body)
    SELECT p.run_id, p.piece_id, p.task_id, p.task_key, p.attempt, p.position, p.kind, p.key_id, p.body
    FROM jsonb_array_elements(given) WITH ORDINALITY listed (piece, place),
         jsonb_populate_record(NULL::retinue.pieces, piece) p
    WHERE (SELECT t.status = 'running' AND t.attempt = p.attempt FROM retinue.tasks t WHERE t.task_id = p.task_id)
      AND NOT EXISTS (
          SELECT FROM retinue.calls c WHERE c.task_id = p.task_id AND c.attempt = p.attempt AND c.position = p.position
            AND c.ended_at >= (piece ->> 'asked_at')::timestamptz OFFSET 0)
    ORDER BY place
    ON CONFLICT (piece_id) DO NOTHING;
END $$;
