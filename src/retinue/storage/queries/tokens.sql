-- name: add
INSERT INTO retinue.tokens AS t (name, role, digest) VALUES ($name, $role, $digest)
ON CONFLICT (name) DO UPDATE SET role = t.role WHERE t.digest = $digest RETURNING name;

-- name: find
SELECT name, role, created_at FROM retinue.tokens WHERE digest = $digest;

-- name: all
SELECT name, role, created_at FROM retinue.tokens ORDER BY name;

-- name: remove
DELETE FROM retinue.tokens WHERE name = $name;
