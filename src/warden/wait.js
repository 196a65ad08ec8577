// Preloaded by a Node that the warden starts before its block. Node looks for the block's file only after this one.
const fs = require("fs");

process.execArgv.length = 0;
delete require.cache[__filename];
// Loading the streams is a good part of a short block's time.
process.stdout.write("");
fs.writeSync(3, ".");
if (fs.readSync(3, Buffer.alloc(1)) !== 1) process.exit();
fs.closeSync(3);
