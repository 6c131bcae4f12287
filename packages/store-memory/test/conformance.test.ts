import { describeStore } from '@onceward/store-conformance';
import { memoryStore } from '@onceward/store-memory';

const store = memoryStore();
describeStore('memoryStore', () => store);
