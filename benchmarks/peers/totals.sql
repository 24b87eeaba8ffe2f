-- Each arm's totals in DuckDB. A turn's time is its end less its start, so one grouping does.
WITH sessions AS (
    SELECT
        list([data.experiment, data.variant]) FILTER (type = 'ab.assigned') AS arms,
        count_if(type IN ('turn.completed', 'turn.failed')) AS turns,
        count_if(type = 'turn.failed') AS turnFailures,
        count_if(type = 'action.result') AS toolCalls,
        count_if(data.isError) AS toolErrors,
        sum(data.usage.inputTokens) AS inputTokens,
        sum(data.usage.outputTokens) AS outputTokens,
        sum(data.usage.cacheReadTokens) AS cacheReadTokens,
        sum(data.usage.cacheWriteTokens) AS cacheWriteTokens,
        sum(data.cost.totalUsd) AS costUsd,
        sum(if(type = 'turn.started', -1, 1) * epoch_ms("at"::TIMESTAMP))
            FILTER (type LIKE 'turn.%') AS wallTimeMs
    FROM read_ndjson($logs, columns = {
        sessionId: 'TEXT',
        "at": 'TEXT',
        type: 'TEXT',
        data: 'STRUCT(
            experiment TEXT, variant TEXT, isError BOOL, cost STRUCT(totalUsd DOUBLE),
            usage STRUCT(
                inputTokens INT8, outputTokens INT8, cacheReadTokens INT8, cacheWriteTokens INT8
            )
        )'
    })
    WHERE type IN ('ab.assigned', 'action.result', 'turn.started', 'turn.completed', 'turn.failed')
    GROUP BY sessionId
)
SELECT arm[1] AS experiment, arm[2] AS variant, count(*) AS sessions,
       sum(COLUMNS(sessions.* EXCLUDE arms))
FROM sessions, unnest(arms) AS assigned(arm)
WHERE arm[2] IS NOT NULL
GROUP BY ALL
