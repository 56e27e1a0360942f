-- name: tries
SELECT e.*, e.state = 'started' AND EXISTS (
           SELECT FROM retinue.tasks t
           WHERE (t.run_id, t.identity, t.root_id, t.attempt, t.status) = (e.run_id, e.identity, e.root_id, e.attempt, 'running')
       ) AS in_progress
FROM retinue.effects e WHERE key = ANY ($keys::text[]) OR call_key = $call_key
ORDER BY tries DESC, state IN ('done', 'same') DESC, state = 'declined' DESC, erased, began_at DESC;

-- name: possible_repeats
-- Two calls are surely two acts if one pass of the task above both has asked for both. For the team itself, a pass is
-- an execution. So each act is compared with the call where their paths part.
WITH me AS MATERIALIZED (SELECT retinue.identity_path($task_id) AS path),
-- This task and those above it, in every execution that has them.
mine AS MATERIALIZED (
    SELECT array_position(me.path, t.identity) AS level, t.run_id, t.root_id, t.parent_id
    FROM me, retinue.runs r JOIN retinue.tasks t USING (run_id)
    WHERE r.lineage = $lineage AND t.identity = ANY (me.path)
),
elsewhere AS (
    SELECT * FROM retinue.effects
    WHERE lineage = $lineage AND tool = $tool AND (root_id < $root_id OR root_id > $root_id)
),
-- An act of another branch of an execution that also has this branch needs no closer look.
candidates AS (
    SELECT * FROM elsewhere WHERE state <> 'same'
      AND (path[1] = (SELECT path[1] FROM me) OR root_id NOT IN (SELECT root_id FROM mine WHERE level = 1))
    UNION ALL
    SELECT * FROM retinue.effects WHERE state <> 'same'
      AND lineage = $lineage AND tool = $tool AND root_id = $root_id AND path[1] = (SELECT path[1] FROM me)
    UNION ALL
    SELECT * FROM retinue.effects WHERE state = 'same' AND lineage = $lineage AND tool = $tool
),
judged AS (
    SELECT e.*, CASE
        WHEN e.key_rule = $key_rule THEN true
        -- The call has been let through before, and its tool declined.
        WHEN EXISTS (
            SELECT FROM retinue.effects d WHERE d.call_key = $call_key
              AND (e.began_at < d.began_at OR (e.root_id, e.identity) = (d.root_id, d.identity))) THEN true
        -- By this task, or below it.
        WHEN shared = cardinality(me.path) THEN ARRAY[e.call_key, e.outer_key, e.path[shared + 1]] && $asked::text[]
        WHEN e.left_by && me.path THEN false
        -- By a task above this one.
        WHEN shared = cardinality(e.path) THEN EXISTS (
            SELECT FROM mine JOIN retinue.calls c ON c.task_id = mine.parent_id
            WHERE mine.level = shared + 1 AND c.basis = e.basis AND c.effect = 'once')
        ELSE EXISTS (
            SELECT FROM mine JOIN retinue.tasks t USING (run_id, root_id)
            WHERE mine.level = shared + 1 AND t.identity = e.path[shared + 1])
    END AS is_another
    FROM me, candidates e,
         LATERAL (SELECT count(*)::int AS shared FROM unnest(e.path) i WHERE i = ANY (me.path)) common
),
acts AS (
    SELECT coalesce(same_as, key) AS key, max(began_at) FILTER (WHERE state <> 'same') AS began_at,
           bool_or(basis = $request_hash) AS is_equal, bool_or(task_key = $task_key) AS has_label
    FROM judged GROUP BY 1
    HAVING NOT bool_or(is_another) AND (
        bool_or(state = 'done')
        OR max(tries) FILTER (WHERE state IN ('started', 'raised')) > coalesce(max(tries) FILTER (WHERE state = 'declined'), 0))
)
SELECT (SELECT max(began_at) FROM elsewhere) AS seen_until, count(*), max(began_at) AS newest_at,
       coalesce((array_agg(key ORDER BY is_equal DESC, has_label DESC, began_at DESC))[:$limit::int], '{}') AS keys
FROM acts;

-- name: marked_wrong_at
SELECT max(t.updated_at) FROM retinue.runs r JOIN retinue.tasks t USING (run_id)
WHERE r.lineage = ANY ($lineages::text[]) AND t.identity = ANY ($identities::text[])
  AND t.error_type = 'marked_wrong' AND t.kind IN ('tool', 'command');

-- name: marked_wrong_since
SELECT EXISTS (
    SELECT FROM retinue.tasks ended, retinue.runs r JOIN retinue.tasks t USING (run_id)
    WHERE ended.task_id = ANY ($task_ids::text[]) AND r.lineage = $lineage AND t.identity = ended.identity
      AND t.error_type = 'marked_wrong' AND t.kind IN ('tool', 'command') AND t.updated_at > ended.ended_at);

-- name: saw_otherwise
WITH both_tasks AS (
    SELECT task_id FROM retinue.tasks WHERE task_id = $task_id OR (run_id, identity, root_id) = ($run_id, $identity, $root_id)
),
seen AS (
    SELECT task_id = $task_id AS now, CASE WHEN kind = 'read' THEN position ELSE basis END AS asked,
           coalesce(result, '') AS result
    FROM retinue.calls WHERE task_id IN (TABLE both_tasks) AND replay AND (kind = 'read' OR effect = 'read')
    UNION ALL
    SELECT parent_id = $task_id, identity, output
    FROM retinue.tasks WHERE parent_id IN (TABLE both_tasks) AND output IS NOT NULL
)
SELECT count(*) > 0 FROM (
    SELECT FROM seen GROUP BY asked
    HAVING NOT array_agg(result) FILTER (WHERE now) <@ array_agg(result) FILTER (WHERE NOT now)
) changed;

-- name: leave_behind
UPDATE retinue.effects e SET left_by = left_by || me.identity
FROM retinue.tasks me
WHERE me.task_id = $task_id AND e.lineage = $lineage AND e.path[1] = (SELECT (retinue.identity_path($task_id))[1])
  AND e.path[me.depth] = me.identity AND me.identity <> ALL (e.left_by)
  AND NOT ARRAY[e.call_key, e.outer_key, e.path[me.depth + 1]] && $asked::text[]
  AND CASE WHEN e.identity = me.identity
           THEN e.root_id = me.root_id OR e.basis IN (SELECT basis FROM retinue.calls WHERE task_id = $task_id)
           ELSE e.path[me.depth + 1] IN (SELECT identity FROM retinue.tasks WHERE parent_id = $task_id) END;

-- name: erase
UPDATE retinue.effects SET erased = true, basis = '', arguments = NULL, result = NULL, format = NULL
WHERE run_id = $run_id AND lineage = (SELECT lineage FROM retinue.runs WHERE run_id = $run_id);

-- name: add_imported
INSERT INTO retinue.effects AS e SELECT * FROM jsonb_populate_recordset(NULL::retinue.effects, $rows)
ON CONFLICT (key, tries, run_id) DO UPDATE
SET erased = false, state = excluded.state, basis = excluded.basis, result = excluded.result, format = excluded.format,
    arguments = excluded.arguments
WHERE e.erased AND NOT excluded.erased;

-- name: merge
SELECT retinue.merge_effects($lineage);
