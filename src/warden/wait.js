// Preloaded by a Node that the warden starts before its block. Node looks for the block's file only after this one.
// Each worker thread preloads it again.
delete require.cache[__filename];
if (require("worker_threads").isMainThread) {
  const fs = require("fs");
  process.execArgv.length = 0;
  // Loading the streams is a good part of a short block's time. Opening stdout would make it non-blocking.
  require("net");
  require("tty");
  fs.writeSync(3, ".");
  if (fs.readSync(3, Buffer.alloc(1)) !== 1) process.exit();
  fs.closeSync(3);
} else {
  process.execArgv.splice(0, 2);
}
