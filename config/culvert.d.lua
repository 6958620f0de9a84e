---@meta
-- What culvert gives a script, for the Lua language server. This file is never run. To use it, put a .luarc.json
-- beside your scripts:
--
--   {
--     "runtime.version": "Lua 5.4",
--     "runtime.builtin": {"debug": "disable", "io": "disable", "package": "disable"},
--     "workspace.library": ["/usr/share/culvert/culvert.d.lua"],
--     "diagnostics.disable": ["lowercase-global"]
--   }
--
-- The server does not infer the types of a handler's parameters, so name them above each handler, as the end of this
-- file does.
--
-- A script also lacks dofile, loadfile, warn and string.dump, and of os it has only clock, date, difftime and time.

---A field's value. It is nil if the field is missing, or is JSON's null.
---@alias culvert.Value string|number|boolean|nil

---The message in hand. It cannot be kept for a later call.
---@class culvert.Message
---@field bytes string The message without its framing. Assign to it to change the message.
local message = {}

---Reads a field, such as `json.user.id`, `client.ip` or one of your own. An unknown name with a dot is an error.
---@param field string
---@return culvert.Value
---@nodiscard
function message:get(field) end

---Changes a field. A new name with no dot makes a field that later steps can test or hash, and only such a field can be
---set to nil. A value that the field cannot hold is an error.
---@param field string
---@param value culvert.Value
---@return boolean done False if the message has no place for the field, as when it does not parse.
function message:set(field, value) end

---Discards the message once the handler returns.
function message:drop() end

---Answers the client, in its framing. The message goes no further once the handler returns.
---@param bytes string
function message:reply(bytes) end

---Sends one more message down the next steps, ahead of this one.
---@param bytes string
function message:emit(bytes) end

---The client's connection. It cannot be kept for a later call.
---@class culvert.Connection
---@field state table This client's own strings, numbers, booleans and tables of those. They last through reloads and upgrades.
---@field id integer The connection's number, as in the access log. It cannot be assigned.
---@field paused boolean In `on_timer`, whether input is waiting that the pipeline has yet to see. Elsewhere it is false. It cannot be assigned.
local connection = {}

---Asks for one call of `on_timer`, in place of any that this step has asked for before.
---@param seconds number|nil Less than 0.001 counts as 0.001, and nil stops the timer.
function connection:after(seconds) end

---Writes a message to the client, in its framing.
---@param bytes string
function connection:send(bytes) end

---Closes the client once the handler returns. The message in hand goes no further.
---@param why? string The access log shows its first 200 bytes.
function connection:close(why) end

---Reads a field that needs no message, such as `client.ip`, `listener` or `tls.sni`. Any other name is an error.
---@param field string
---@return culvert.Value
---@nodiscard
function connection:get(field) end

---The `options` of the `script` step. It is nil if the step has none, and in a field or a framing.
---@type table
options = {}

---@class culvert.Library
culvert = {}

---Writes its arguments to culvert's log, with the script's file and line. `print` does the same.
---@param ... any
function culvert.log(...) end

---The CRC-16 of Modbus RTU, which goes on the wire with its low byte first.
---@param bytes string
---@return integer
---@nodiscard
function culvert.crc16_modbus(bytes) end

---The CRC-32 of zlib and of Java's `CRC32`.
---@param bytes string
---@return integer
---@nodiscard
function culvert.crc32(bytes) end

---Standard base64, with padding and no line breaks.
---@param bytes string
---@return string
---@nodiscard
function culvert.base64_encode(bytes) end

---@param text string
---@return string|nil bytes It is nil if the text is not standard base64.
---@return string|nil why
---@nodiscard
function culvert.base64_decode(text) end

---Compresses at gzip's quickest level.
---@param bytes string
---@return string
---@nodiscard
function culvert.gzip(bytes) end

---@param compressed string
---@return string|nil bytes It is nil if the input is not gzip, or is cut short.
---@return string|nil why
---@nodiscard
function culvert.gunzip(compressed) end

-- A script defines those of the following that it needs.

---Is called once for each client, before its first message.
---@param connection culvert.Connection
function on_open(connection) end

---Is called once for each message, which then goes on to the next step unless it was dropped or answered.
---@param message culvert.Message
---@param connection culvert.Connection
function on_message(message, connection) end

---Is called when the time given to `connection:after` has passed.
---@param connection culvert.Connection
function on_timer(connection) end

---Is called once, when the connection has ended.
---@param connection culvert.Connection
---@param reason string The reason, as in the access log.
function on_close(connection, reason) end

---For `decode: {script: FILE}`, tells where the first frame ends. It may be asked about the same bytes more than once.
---@param bytes string The start of what has arrived, which may be less than a frame or more.
---@return integer|false|nil size The whole frame's size, nil until it can tell, or false for a bad frame.
---@return string|nil why What is wrong with a bad frame.
function frame_length(bytes) end
