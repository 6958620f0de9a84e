-- The handlers of device-gateway.yaml.

function on_open(connection)
  connection:after(options.login_seconds)
end

function on_message(message, connection)
  local line, state = message.bytes, connection.state
  if not state.device then
    -- Servers put ids into logs, paths and queries, so only plain ones pass.
    local device = line:match("^LOGIN (%w[%w_.:-]*) %g+$")
    if not device or #device > 64 then return connection:close("bad login") end
    state.device = device
    message:set("device", device)
  elseif line:find("^LOGIN%f[%W]") then
    return connection:close("second login from " .. state.device) -- another id may belong on another server
  end
  connection:after(options.silent_seconds) -- this replaces the earlier timer
  if line == "PING" then message:reply("PONG") end
end

function on_timer(connection)
  -- A device is not silent if its lines are waiting for a slow server.
  if connection.paused then return connection:after(options.silent_seconds) end
  local device = connection.state.device
  connection:close(device and device .. " fell silent" or "no login")
end
