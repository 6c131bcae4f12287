require('./job.cjs').main(require);
