-- Makes `effects` one ledger for a run and all its reruns and forks. A fork no longer starts with a copy.
--
-- A row is one try at an act, and belongs to the run that made the try. It outlives that run as a mark: `archive` and
-- `forget` set `erased` and take its content away. `journal/effects.py` reads the ledger.

ALTER TABLE retinue.effects
    DROP CONSTRAINT effects_run_id_fkey,
    DROP CONSTRAINT effects_pkey,
    ADD PRIMARY KEY (key, tries, run_id),
    DROP CONSTRAINT known_effect_state,
    -- 'raised': the tool raised, and may have acted. 'same' is no act: a person has said that the call repeats one.
    ADD CONSTRAINT known_effect_state CHECK (state IN ('started', 'raised', 'done', 'declined', 'same')),
    ADD COLUMN lineage   text,
    ADD COLUMN call_key  text,    -- follows from the task and the call; it is `key` too, unless the user gives a key
    ADD COLUMN outer_key text,    -- for a call that a tool made, the call key of the outermost tool
    ADD COLUMN key_rule  text,    -- a digest of how the user's key was made
    ADD COLUMN path      text[],  -- the identities from the team's own task down to the task that made the call
    ADD COLUMN attempt   int,     -- null in a row from before this migration
    ADD COLUMN arguments text,    -- snapshot
    ADD COLUMN same_as   text,    -- with 'same', the key of the act, if it is known
    ADD COLUMN left_by   text[] NOT NULL DEFAULT '{}',  -- tasks above it that went on without it, as after `revise`
    ADD COLUMN erased    boolean NOT NULL DEFAULT false,
    ADD COLUMN began_at  timestamptz;

DROP INDEX retinue.effects_by_identity, retinue.effects_by_task_key, retinue.effects_by_basis;
CREATE INDEX runs_by_lineage ON retinue.runs (lineage);
CREATE INDEX effects_by_run ON retinue.effects (run_id);
CREATE INDEX effects_by_call ON retinue.effects (call_key);
CREATE INDEX effects_by_tool ON retinue.effects (lineage, tool, root_id, (path[1]), began_at);
CREATE INDEX effects_by_branch ON retinue.effects (lineage, (path[1]));
CREATE INDEX repeated_effects ON retinue.effects (lineage, tool) WHERE state = 'same';

CREATE FUNCTION retinue.identity_path(task text) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    path text[] := '{}';
    t record;
BEGIN
    LOOP
        SELECT identity, parent_id INTO t FROM retinue.tasks WHERE task_id = task;
        EXIT WHEN t.parent_id IS NULL;
        path := t.identity || path;
        task := t.parent_id;
    END LOOP;
    RETURN path;
END $$;

-- The next three are called by `retinue.apply`. An intent commits only if the ledger is as its caller last saw it, so of
-- two runs that are about to do the same, one must look again.
CREATE FUNCTION retinue.lock_ledgers(changes jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('retinue.effects'), id) FROM (
        SELECT DISTINCT hashtext(name) AS id
        FROM jsonb_array_elements(changes) c, unnest(ARRAY[c #>> '{effect,lineage}', c #>> '{effect,key}']) name
        WHERE c #>> '{effect,state}' = 'started' ORDER BY 1
    ) ids;
END $$;

CREATE FUNCTION retinue.ledger_unchanged(t retinue.tasks, effect jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    e retinue.effects := jsonb_populate_record(NULL::retinue.effects, effect);
BEGIN
    RETURN NOT EXISTS (SELECT FROM retinue.effects WHERE key = e.key AND tries >= e.tries)
        AND NOT EXISTS (
            SELECT FROM retinue.effects
            WHERE lineage = e.lineage AND tool = e.tool AND (root_id < t.root_id OR root_id > t.root_id)
              AND began_at > coalesce((effect ->> 'seen_until')::timestamptz, '-infinity'));
END $$;

CREATE FUNCTION retinue.write_effect(t retinue.tasks, effect jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    e retinue.effects := jsonb_populate_record(NULL::retinue.effects, effect);
BEGIN
    e.run_id := t.run_id; e.root_id := t.root_id; e.identity := t.identity; e.task_key := t.key; e.attempt := t.attempt;
    e.path := retinue.identity_path(t.task_id); e.left_by := '{}'; e.erased := false; e.began_at := clock_timestamp();
    INSERT INTO retinue.effects SELECT e.*
    ON CONFLICT (key, tries, run_id) DO UPDATE
    SET state = excluded.state, result = excluded.result, format = excluded.format;
END $$;

-- Completes a lineage's rows from before this migration, and removes the copies that its forks held. `import` calls it
-- too, for an older file.
CREATE FUNCTION retinue.merge_effects(family text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- A row with no tries stood for a replay. The call of a tool by a tool had the outer key in front of its name.
    UPDATE retinue.effects e
    SET call_key = key, state = CASE WHEN tries = 0 THEN 'same' ELSE state END,
        outer_key = substring(tool FROM '^([0-9a-f]{32})/'), tool = regexp_replace(tool, '^[0-9a-f]{32}/', ''),
        (path, arguments, began_at) = (
            SELECT retinue.identity_path(task_id), arguments, coalesce(began_at, now())
            FROM (VALUES (1)) one LEFT JOIN LATERAL (
                SELECT t.task_id, c.arguments, coalesce(c.started_at, t.created_at) AS began_at
                FROM retinue.runs r
                JOIN retinue.tasks t ON t.run_id = r.run_id AND t.identity = e.identity
                LEFT JOIN retinue.calls c ON c.task_id = t.task_id AND c.basis = e.basis AND c.effect = 'once'
                WHERE r.lineage = family
                ORDER BY t.run_id = e.run_id DESC, c.attempt > 0 DESC NULLS LAST, c.n DESC LIMIT 1
            ) made ON true)
    WHERE lineage = family AND call_key IS NULL;
    UPDATE retinue.effects SET path = ARRAY[identity] WHERE lineage = family AND path = '{}';

    WITH old AS (
        SELECT e.*, NOT EXISTS (SELECT FROM retinue.tasks WHERE task_id = e.root_id AND run_id = e.run_id) AS is_copy
        FROM retinue.effects e WHERE lineage = family AND attempt IS NULL AND NOT erased
    )
    DELETE FROM retinue.effects e USING old copy JOIN old kept USING (key)
    WHERE (e.key, e.tries, e.run_id) = (copy.key, copy.tries, copy.run_id) AND copy.is_copy
      AND (copy.state <> 'done' OR kept.state = 'done')
      AND (kept.tries, kept.state <> 'started', kept.state = 'done', NOT kept.is_copy, kept.run_id)
        > (copy.tries, copy.state <> 'started', copy.state = 'done', false, copy.run_id);

    -- A row's arguments may have come from another run's call.
    INSERT INTO retinue.run_snapshots
    SELECT run_id, arguments FROM retinue.effects WHERE lineage = family AND attempt IS NULL AND arguments IS NOT NULL
    ON CONFLICT DO NOTHING;
END $$;

UPDATE retinue.effects e SET lineage = r.lineage FROM retinue.runs r WHERE r.run_id = e.run_id;
ANALYZE retinue.effects;
SELECT retinue.merge_effects(lineage) FROM retinue.effects GROUP BY lineage;
