-- Pipelines as many requests as the argument says, and reports in a form that is exact.

function init(args)
    local depth = tonumber(args[1])
    -- Without a `request` function wrk sends its one request without calling into Lua.
    if depth > 1 then
        local batch = wrk.format():rep(depth)
        request = function() return batch end
    end
end

function done(summary, latency)
    local errors = summary.errors
    print(("result %d %d %d %d %d %d"):format(
        errors.connect + errors.read + errors.write + errors.status + errors.timeout,
        summary.requests, summary.duration,
        latency:percentile(50), latency:percentile(99), latency:percentile(99.9)))
end
