-- name: add
-- Returns no row if another token has the name.
INSERT INTO retinue.tokens AS t (name, role, digest) VALUES ($1, $2, $3)
ON CONFLICT (name) DO UPDATE SET role = t.role WHERE t.digest = $3 RETURNING name;

-- name: find
SELECT name, role, created_at FROM retinue.tokens WHERE digest = $1;

-- name: all
SELECT name, role, created_at FROM retinue.tokens ORDER BY name;

-- name: remove
DELETE FROM retinue.tokens WHERE name = $1;
