-- luacheck: globals wrk init request response done
-- Arguments: the keys' prefix; how many keys to cycle through, or 0 for a new one each time; the
-- request's body; and, to check each answer, the body that it must have.

local before, after, keys
local sent = 0
local wanted

function init(args)
   keys = tonumber(args[2])
   wanted = args[4]
   local headers = { ["Content-Type"] = "application/json", ["Idempotency-Key"] = args[1] .. "@" }
   before, after = wrk.format("POST", "/orders", headers, args[3]):match("^(.-)@(.*)$")
   if not wanted then
      -- wrk then skips parsing answers for Lua, which would make it the bottleneck.
      response = nil
   end
end

function request()
   sent = sent + 1
   return string.format("%s%012d%s", before, keys > 0 and sent % keys or sent, after)
end

function response(status, _, body)
   if status ~= 201 or body ~= wanted then
      io.stderr:write("unexpected answer: ", status, " ", body, "\n")
      os.exit(1)
   end
end

function done(summary)
   local errors = summary.errors
   local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
   print(string.format("result %d %d %d", summary.requests, summary.duration, failed))
end
