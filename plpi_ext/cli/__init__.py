"""The `plpi` command. It parses arguments, and imports a framework only to run one."""
