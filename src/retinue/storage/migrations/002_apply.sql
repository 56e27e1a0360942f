-- The one way to change a task: state and events together, for a whole batch, in a single statement.

-- The shared advisory lock keeps snapshots from being collected between their insert and their first reference.
CREATE FUNCTION retinue.lock_runs(run_ids text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext('retinue.snapshots'));
    PERFORM FROM retinue.runs WHERE run_id = ANY (run_ids) ORDER BY run_id FOR NO KEY UPDATE;
END $$;

CREATE FUNCTION retinue.keep(run_ids text[], digests text[], key_id text, sizes bigint[], bodies bytea[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext('retinue.snapshots'));
    INSERT INTO retinue.snapshots
    SELECT s.digest, key_id, s.size, s.body FROM unnest(digests, sizes, bodies) AS s (digest, size, body)
    WHERE s.body IS NOT NULL ORDER BY s.digest ON CONFLICT DO NOTHING;
    INSERT INTO retinue.run_snapshots SELECT * FROM unnest(run_ids, digests) ON CONFLICT DO NOTHING;
END $$;

-- `audit/change.py` builds the changes. With `again`, the batch may have been committed before its answer was lost.
CREATE FUNCTION retinue.apply(
    changes jsonb, again boolean, locked text[],
    run_ids text[], digests text[], key_id text, sizes bigint[], bodies bytea[]
) RETURNS TABLE (applied boolean, status text, attempt int, head text, paused text) LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    c jsonb;
    e record;
    t retinue.tasks;
    k retinue.calls;
BEGIN
    PERFORM retinue.lock_runs(locked);
    PERFORM retinue.keep(run_ids, digests, key_id, sizes, bodies);
    FOR c IN SELECT jsonb_array_elements(changes) LOOP
        applied := true;
        IF c ? 'create' THEN
            INSERT INTO retinue.tasks (
                task_id, run_id, root_id, parent_id, revision, depth, key, agent, kind, step, identity, definition,
                version, options, model, input, max_retries, pause_requested, budget_tokens, budget_usd)
            SELECT task_id, run_id, root_id, parent_id, revision, depth, key, agent, kind, step, identity, definition,
                   version, options, model, input, max_retries, pause_requested, budget_tokens, budget_usd
            FROM jsonb_populate_record(NULL::retinue.tasks, c -> 'create') ON CONFLICT DO NOTHING;
            applied := FOUND;
        END IF;

        SELECT * INTO t FROM retinue.tasks WHERE task_id = c ->> 'task_id';
        IF NOT FOUND THEN  -- archived under a late writer
            applied := false; status := 'cancelled'; attempt := 0; head := ''; paused := NULL;
            RETURN NEXT;
            CONTINUE;
        END IF;
        SELECT CASE WHEN root.status = 'paused' THEN 'run' WHEN t.pause_requested THEN 'task' END
        INTO paused FROM retinue.tasks root WHERE root.task_id = t.root_id;

        IF again AND EXISTS (
            SELECT FROM retinue.events WHERE task_id = t.task_id AND event_id = c #>> '{events,0,event_id}'
        ) THEN
            applied := true; status := t.status; attempt := t.attempt; head := t.head;
            RETURN NEXT;
            CONTINUE;
        END IF;

        applied := applied
            AND (NOT c ? 'fence' OR t.attempt = (c ->> 'fence')::int)
            AND (NOT c ? 'expect' OR c -> 'expect' ? t.status)
            AND (NOT c ? 'unless_paused' OR paused IS NULL);

        IF applied THEN
            IF c ? 'set' THEN
                t := jsonb_populate_record(t, c -> 'set');
            END IF;
            IF c ? 'end_attempt' THEN
                UPDATE retinue.attempts
                SET status = c #>> '{end_attempt,status}', error = c #>> '{end_attempt,error}',
                    error_type = c #>> '{end_attempt,error_type}', ended_at = clock_timestamp()
                WHERE task_id = t.task_id AND status = 'running';
            END IF;
            IF c ? 'begin_attempt' THEN
                INSERT INTO retinue.attempts (task_id, number, status, worker_id, task_token, dispatched_at)
                SELECT t.task_id, t.attempt, 'running', worker_id, task_token, dispatched_at
                FROM jsonb_populate_record(NULL::retinue.attempts, c -> 'begin_attempt');
            END IF;
            IF c ? 'discard' THEN
                UPDATE retinue.calls SET replay = false WHERE task_id = t.task_id AND c -> 'discard' ? position;
            END IF;
            IF c ? 'effect' THEN
                INSERT INTO retinue.effects
                SELECT t.run_id, key, t.root_id, t.identity, t.key, tool, basis, state, tries, result, format
                FROM jsonb_populate_record(NULL::retinue.effects, c -> 'effect')
                ON CONFLICT (run_id, key) DO UPDATE
                SET state = excluded.state, tries = excluded.tries, result = excluded.result, format = excluded.format;
            END IF;
        END IF;

        -- What a superseded attempt did and spent stays on record, but out of the journal.
        IF applied OR c ? 'witness' THEN
            FOR k IN SELECT * FROM jsonb_populate_recordset(NULL::retinue.calls, c -> 'calls') LOOP
                INSERT INTO retinue.calls (
                    task_id, attempt, position, kind, name, basis, effect, arguments, result, format, reasoning,
                    replay, heritable, input_tokens, output_tokens, usd, started_at, ended_at)
                VALUES (t.task_id, k.attempt, k.position, k.kind, k.name, k.basis, k.effect, k.arguments, k.result,
                        k.format, k.reasoning, k.replay AND applied, k.heritable, k.input_tokens, k.output_tokens,
                        k.usd, k.started_at, k.ended_at);
                IF k.input_tokens + k.output_tokens > 0 THEN
                    t.input_tokens := t.input_tokens + k.input_tokens;
                    t.output_tokens := t.output_tokens + k.output_tokens;
                    t.usd := t.usd + coalesce(k.usd, 0);
                    UPDATE retinue.runs
                    SET input_tokens = input_tokens + k.input_tokens, output_tokens = output_tokens + k.output_tokens,
                        usd = usd + coalesce(k.usd, 0)
                    WHERE run_id = t.run_id;
                END IF;
            END LOOP;
            IF c ? 'permits' THEN
                UPDATE retinue.permits p SET state = s.state, tokens = coalesce(s.tokens, p.tokens)
                FROM jsonb_populate_recordset(NULL::retinue.permits, c -> 'permits') s WHERE p.permit_id = s.permit_id;
            END IF;
            FOR e IN SELECT * FROM jsonb_to_recordset(c -> 'events') AS given (
                event_id text, version int, trace_id text, attempt int, event_type text, timestamp timestamptz,
                status text, reasoning text, payload text, salt text, body_digest text, entry text
            ) LOOP
                t.seq := t.seq + 1;
                e.status := coalesce(e.status, t.status);
                t.head := encode(sha256(convert_to(concat_ws(':', t.head, t.seq, e.status, e.entry), 'UTF8')), 'hex');
                INSERT INTO retinue.events (
                    task_id, seq, event_id, version, run_id, trace_id, parent_task_id, task_key, agent, attempt,
                    event_type, timestamp, status, reasoning, payload, salt, body_digest, hash)
                VALUES (t.task_id, t.seq, e.event_id, e.version, t.run_id, e.trace_id, t.parent_id, t.key, t.agent,
                        e.attempt, e.event_type, e.timestamp, e.status, e.reasoning, e.payload::json, e.salt,
                        e.body_digest, t.head);
            END LOOP;
            UPDATE retinue.tasks
            SET status = t.status, output = t.output, error = t.error, error_type = t.error_type,
                reasoning = t.reasoning, confidence = t.confidence, review = t.review, attempt = t.attempt,
                retry_count = t.retry_count, stalls = t.stalls, pause_requested = t.pause_requested,
                out_of_budget = t.out_of_budget, budget_tokens = t.budget_tokens, budget_usd = t.budget_usd,
                reused_from = t.reused_from, input_tokens = t.input_tokens, output_tokens = t.output_tokens,
                usd = t.usd, seq = t.seq, head = t.head, updated_at = clock_timestamp(),
                started_at = coalesce(started_at, CASE WHEN t.status = 'running' THEN clock_timestamp() END),
                ended_at = coalesce(ended_at, CASE WHEN t.status IN
                    ('succeeded', 'failed', 'timed_out', 'cancelled', 'skipped') THEN clock_timestamp() END)
            WHERE task_id = t.task_id;
        END IF;
        status := t.status; attempt := t.attempt; head := t.head;
        RETURN NEXT;
    END LOOP;
END $$;
