import { guardForm } from '@onceward/client';
import { find } from './dom.js';

guardForm(find<HTMLFormElement>('form'), {
  tokenUrl: '/token',
  onError(): void {
    find('[role=alert]').textContent = 'The shop could not be reached, and nothing was sent. Please try again.';
  },
});
