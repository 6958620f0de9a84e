#include "daemon/cli/command_line.h"

int main(int argc, char** argv) { return culvert::run_command_line({argv, argv + argc}); }
