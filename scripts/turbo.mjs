// Turborepo with its telemetry off, which only the environment can do for a whole project.
process.env.TURBO_TELEMETRY_DISABLED = '1';
process.env.TURBO_TELEMETRY_MESSAGE_DISABLED = '1';
// @ts-expect-error The launcher has no types.
await import('turbo/bin/turbo');
