#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/spec/script_spec.h"

// The calling thread's interpreters: one for each use of a script, made when it is first needed.
namespace culvert::script {

class Interpreter;

// Runs the latest code that this thread has for the script. Throws ScriptError if that cannot be loaded. The reference
// lasts until the next call of a function here.
const std::shared_ptr<Interpreter>& interpreter_for(const ScriptRef& script);

// A configuration has been loaded, and these are its scripts. All globals are cleared, and each earlier script that has
// a successor among them runs that one's code and options from now on.
void install(std::span<const ScriptRef> scripts);

// Runs the file once, and returns the names of its global functions. Throws ScriptError.
std::vector<std::string> check(const ScriptSpec& spec);

}  // namespace culvert::script
