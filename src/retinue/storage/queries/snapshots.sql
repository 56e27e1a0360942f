-- name: get
SELECT digest, key_id, body FROM retinue.snapshots WHERE digest = ANY ($1::text[]);

-- name: store
SELECT retinue.keep($1, $2, $3, $4, $5);
