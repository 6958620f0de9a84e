-- The handler of rpc-gateway.yaml. It answers pings, and finds the service that a call names.

local CALL, ERROR, PING, PONG = 0, 2, 3, 4

function on_message(message, connection)
  local bytes = message.bytes
  if #bytes < 9 then return connection:close("a message has no id and kind") end
  local id, kind = string.unpack("c8 B", bytes)
  if kind == PING then return message:reply(id .. string.char(PONG)) end

  -- A server may close a connection over a message that it cannot read, and other clients' calls are on it too.
  local is_whole, service = pcall(string.unpack, ">s2", bytes, 10)
  if kind ~= CALL or not is_whole then return message:reply(id .. string.char(ERROR) .. "not a call") end
  message:set("service", service)
end
