-- name: publish
INSERT INTO retinue.artifacts (root_id, name, version, task_id, content, format)
SELECT $root_id, $name, coalesce(max(version), 0) + 1, $task_id, $content, $format
FROM retinue.artifacts WHERE root_id = $root_id AND name = $name
RETURNING version;

-- name: get
SELECT * FROM retinue.artifacts WHERE root_id = $root_id AND name = ANY ($names::text[])
  AND ($version::int IS NULL OR version = $version)
ORDER BY version DESC LIMIT 1;

-- name: latest
SELECT DISTINCT ON (name) a.*, t.key AS task_key, s.size
FROM retinue.artifacts a JOIN retinue.tasks t USING (task_id) LEFT JOIN retinue.snapshots s ON s.digest = a.content
WHERE a.root_id = $root_id ORDER BY name, a.version DESC;

-- name: all
SELECT * FROM retinue.artifacts WHERE root_id = $root_id ORDER BY name, version;

-- name: written_by
SELECT * FROM retinue.artifacts WHERE task_id = ANY ($task_ids::text[]) ORDER BY name, version;
