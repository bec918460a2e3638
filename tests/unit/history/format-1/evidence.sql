BEGIN TRANSACTION;
CREATE TABLE evidence (node TEXT, probe TEXT, checks TEXT, exit_code INTEGER, packed BLOB, at REAL);
INSERT INTO "evidence" VALUES('gpu01','nvidia-smi','["ecc"]',0,X'7801B349294ACC8D2FCD4BCE2F2A4A4D2E494CCA49B533B6D1C7220A005C7D102F',1800000300.0);
CREATE INDEX evidence_by_node ON evidence (node, at)
    ;
COMMIT;
PRAGMA user_version = 1;
