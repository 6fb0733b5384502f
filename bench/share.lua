-- For scripts/load: counts wrk's responses by their body, which is a worker's index, and writes
-- the counts to the file that $REPORT names.

local threads = {}
counts = {}

function setup(thread)
    table.insert(threads, thread)
end

function response(status, _, body)
    if status == 200 then
        counts[body] = (counts[body] or 0) + 1
    end
end

function done()
    local report = assert(io.open(os.getenv("REPORT"), "w"))
    for _, thread in ipairs(threads) do
        for worker, count in pairs(thread:get("counts")) do
            report:write(("requests %d %d\n"):format(tonumber(worker), count))
        end
    end
    report:close()
end
