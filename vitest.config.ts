import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['**/test/**/*.test.ts'],
    testTimeout: 60_000,
    hookTimeout: 120_000,
    // Tests mostly wait for their servers, so no core is kept free.
    maxWorkers: '100%',
    // Node loads the built packages itself, as it does for users.
    server: { deps: { external: [/\/(packages|tools|examples)\/[^/]+\/dist\//] } },
  },
});
