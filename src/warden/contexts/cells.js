// A session's lasting JavaScript or TypeScript interpreter. warden/interpreter.h has the order that comes on descriptor 3
// for each cell, and run/display.h what goes to descriptor 4.
'use strict';

const fs = require('fs');
const inspector = require('inspector');
const { createRequire } = require('module');
const net = require('net');
const { pathToFileURL } = require('url');
const util = require('util');
const vm = require('vm');

const CONTROL_FD = 3;
const DISPLAY_FD = 4;
const MAX_VALUE = 100000;
const LONGEST_SETTLING_MS = 5000;
const OWN = Symbol.for('sandpool');

const session = new inspector.Session();
const requireHere = () => Object.assign(createRequire(`${process.cwd()}/cell`), { main: globalThis.module });
const lateErrors = [];
let count = 0;
let interrupt = null; // fails the present cell

function typescript() {
  for (const place of ['typescript', '/usr/share/nodejs/typescript']) {
    try {
      return require(place);
    } catch (error) {
      if (error.code !== 'MODULE_NOT_FOUND') throw error;
    }
  }
  throw new Error("TypeScript and 'import' need the typescript package: sandpool image build --apt node-typescript");
}

function importModule(name, options) {
  const found = /^[a-z]+:/.test(name) ? name : requireHere().resolve(name);
  return import(found.startsWith('/') ? pathToFileURL(found).href : found, options);
}

// A cell is a script, so its imports become variables, which later cells see too.
function declarationsFor(ts, node) {
  const loaded = `await globalThis[Symbol.for('sandpool')].importModule(${node.moduleSpecifier.getText()})`;
  const { name, namedBindings: named, isTypeOnly } = node.importClause ?? {};
  const isWhole = named && ts.isNamespaceImport(named);
  const members = (named?.elements ?? [])
    .filter((each) => !each.isTypeOnly)
    .map((each) => `${(each.propertyName ?? each.name).getText()}: ${each.name.text}`);
  if (name) members.push(`default: ${name.text}`);
  return isTypeOnly ? ';' : `var {${members}} = ${loaded};${isWhole ? ` var ${named.name.text} = ${loaded};` : ''}`;
}

function withoutModuleSyntax(code, name) {
  const ts = typescript();
  let text = '';
  let done = 0;
  const exportWords = [ts.SyntaxKind.ExportKeyword, ts.SyntaxKind.DefaultKeyword];
  const replace = (node, replacement) => {
    text += code.slice(done, node.getStart()) + replacement + node.getText().replace(/[^\n]/g, '');
    done = node.end;
  };
  const visit = (node) => {
    if (ts.isImportDeclaration(node)) replace(node, declarationsFor(ts, node));
    else if (ts.isExportDeclaration(node)) replace(node, ';');
    else if (ts.isExportAssignment(node)) replace(node, `(${node.expression.getText()});`);
    else if (exportWords.includes(node.kind) && ts.isSourceFile(node.parent.parent)) replace(node, '');
    else if (node.kind === ts.SyntaxKind.ImportKeyword) replace(node, "globalThis[Symbol.for('sandpool')].importModule");
    else ts.forEachChild(node, visit);
  };
  visit(ts.createSourceFile(name, code, ts.ScriptTarget.Latest, true));
  return text + code.slice(done);
}

function withoutTypes(code) {
  const ts = typescript();
  const { outputText, diagnostics } = ts.transpileModule(code, {
    compilerOptions: { target: 'es2022', module: 'esnext' },
    reportDiagnostics: true,
  });
  if (diagnostics.length) throw new SyntaxError(ts.flattenDiagnosticMessageText(diagnostics[0].messageText, '\n'));
  return outputText;
}

function translate(code, isTypeScript) {
  const hasModuleSyntax = /(^|[;}])\s*(import|export)\b|\bimport\s*\(/m.test(code);
  const script = hasModuleSyntax ? withoutModuleSyntax(code, isTypeScript ? 'cell.ts' : 'cell.js') : code;
  return isTypeScript ? withoutTypes(script) : script;
}

// The inspector gives a description of a value. This gives the value.
function fetchValue(remote) {
  const { objectId, value, unserializableValue } = remote;
  session.post('Runtime.evaluate', { expression: "globalThis[Symbol.for('sandpool')]" }, (_, own) =>
    session.post('Runtime.callFunctionOn', {
      objectId: own.result.objectId,
      functionDeclaration: 'function (value) { this.value = value; }',
      arguments: [{ objectId, value, unserializableValue }],
    }),
  );
  return globalThis[OWN].value;
}

// In the inspector's REPL mode, a cell may await at its top level, and may declare a name again.
function evaluate(code) {
  const order = { expression: `${code}\n//# sourceURL=cell-${++count}`, replMode: true, objectGroup: 'cell' };
  return new Promise((resolve, reject) => {
    interrupt = reject;
    globalThis[OWN].begin = () => {
      // The warden's mark on a cell that it has interrupted.
      if (!(fs.fstatSync(DISPLAY_FD).mode & 0o777)) return onInterrupt();
      session.post('Runtime.evaluate', order, (error, reply) => {
        if (reply?.exceptionDetails) reject(fetchValue(reply.exceptionDetails.exception));
        else if (error) setImmediate(reject, error);
        else resolve({ value: fetchValue(reply.result) });
      });
    };
    vm.runInThisContext("globalThis[Symbol.for('sandpool')].begin()", { breakOnSigint: true, filename: __filename });
  });
}

function show(...texts) {
  fs.writeSync(DISPLAY_FD, texts.map((text) => `${String(text).replaceAll('\0', '\\x00')}\0`).join(''));
}

function showValue(value, wantsData) {
  const whole = util.inspect(value, { depth: 4 });
  const text = whole.length > MAX_VALUE ? `${whole.slice(0, MAX_VALUE)}[... cut]` : whole;
  show('repr', text, 'bundle', 'value', 'text:text/plain', text);
  try {
    if (wantsData && (Array.isArray(value) || value?.constructor === Object)) {
      show('json:application/json', JSON.stringify(value));
    }
  } catch {
    // It is only an extra, and a value with a cycle has no JSON.
  }
}

function describe(error) {
  if (!util.types.isNativeError(error)) return ['Error', String(util.format(error)), `Uncaught ${util.inspect(error)}`];
  const isOfMachinery = (line) => /^\s+at /.test(line) && (line.includes('node:') || line.includes(__filename));
  const lines = String(error.stack).split('\n');
  return [error.name, error.message, lines.filter((line) => !isOfMachinery(line)).join('\n')];
}

// Gives what undoes it.
function surround(folder, variables) {
  const earlier = variables.map((each) => each.split('=')[0]).map((name) => [name, process.env[name]]);
  const earlierFolder = folder && process.cwd();
  if (folder) process.chdir(folder);
  for (const [at, [name]] of earlier.entries()) process.env[name] = variables[at].slice(name.length + 1);
  return () => {
    for (const [name, value] of earlier) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
    if (folder) process.chdir(earlierFolder);
  };
}

// Reads, timers and programs that are under way. A server is none of these.
function pendingWork() {
  return process.getActiveResourcesInfo().filter((kind) => /Req|Timeout|ProcessWrap/.test(kind)).length;
}

// A script would not end before its callbacks have run, or have failed. A cell cannot wait for ever, as for an interval.
async function settle(earlierWork) {
  const pause = (wait) => new Promise((resolve, reject) => wait(resolve, (interrupt = reject)));
  const deadline = Date.now() + LONGEST_SETTLING_MS;
  for (let quiet = 0; quiet < 2 && Date.now() < deadline; quiet = pendingWork() > earlierWork ? 0 : quiet + 1) {
    if (pendingWork() > earlierWork) await pause((done) => setTimeout(done, 2));
    await pause((done) => setImmediate(done));
  }
}

function onInterrupt() {
  interrupt?.(new Error('The cell was interrupted.'));
}

function onUncaught(error) {
  const cells = String(error?.stack).match(/(?<=\bcell-)\d+(?=:)/g);
  const notice = `An earlier cell's work has failed since: ${describe(error)[2]}`;
  if (interrupt && (!cells || cells.includes(String(count)))) interrupt(error);
  else if (interrupt) console.error(notice);
  else if (lateErrors.length < 10) lateErrors.push(notice);
}

async function runCell([path, folder, options, ...variables]) {
  let undo = () => {};
  try {
    for (const notice of lateErrors.splice(0)) console.error(notice);
    const earlierWork = pendingWork();
    process.exitCode = 0;
    undo = surround(folder, variables);
    let { value } = await evaluate(translate(fs.readFileSync(path, 'utf8'), path.endsWith('ts')));
    if (util.types.isPromise(value)) {
      value = await new Promise((resolve, reject) => value.then(resolve, (interrupt = reject)));
    }
    await settle(earlierWork);
    if (value !== undefined) showValue(value, options === 'data');
    return Number(process.exitCode) || 0;
  } catch (error) {
    const [name, message, traceback] = describe(error);
    show('exception', name, 'message', message, 'traceback', `${traceback}\n`);
    if (options !== 'data') console.error(traceback);
    return 1;
  } finally {
    interrupt = null;
    session.post('Runtime.releaseObjectGroup', { objectGroup: 'cell' });
    undo();
  }
}

function serve() {
  const control = new net.Socket({ fd: CONTROL_FD });
  let heard = '';
  control.setEncoding('utf8').on('data', async (text) => {
    const fields = (heard += text).split('\0');
    if (fields.length < 5 || !heard.endsWith('\0\0')) return;
    heard = '';
    const code = await runCell(fields.slice(0, -2));
    // Output to a pipe may still be queued.
    process.stdout.write('', () => process.stderr.write('', () => control.write(Buffer.from([code]))));
  });
  control.on('close', () => process.exit());
}

session.connect();
globalThis[OWN] = { importModule };
globalThis.module = { exports: (globalThis.exports = {}) };
Object.defineProperty(globalThis, 'require', {
  get: requireHere,
  set: (value) => Object.defineProperty(globalThis, 'require', { value, writable: true }),
  configurable: true,
});
process.on('uncaughtException', onUncaught);
process.on('SIGINT', onInterrupt);
serve();
