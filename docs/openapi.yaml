openapi: 3.1.0
info:
  title: sandpool
  version: 0.1.0
  description: Runs untrusted code in hardened containers. Later releases may add fields to answers.
security: [{}, {token: []}]
paths:
  /v1/run:
    post:
      summary: Run in a clean workspace. Returned files carry their contents.
      requestBody: {$ref: "#/components/requestBodies/Run"}
      responses:
        "200": {$ref: "#/components/responses/Result"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/check:
    post:
      summary: Give the policy's verdict, as the status ok, rejected or no_code, and run nothing.
      requestBody: {$ref: "#/components/requestBodies/Run"}
      responses:
        "200": {$ref: "#/components/responses/Result"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/grade:
    post:
      summary: Build a program once, and give each of its tests a verdict. docs/grading.md explains the fields.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [language, code, tests]
              properties:
                language: {type: string}
                code: {type: string}
                tests:
                  type: array
                  minItems: 1
                  maxItems: 10000
                  items:
                    type: object
                    properties:
                      stdin: {type: string}
                      stdin_base64: {type: string}
                      stdout: {type: string, description: The right output.}
                      stdout_base64: {type: string}
                      code: {type: string, description: Follows the program in its file.}
                compare: {type: string, description: "tokens, exact or tolerance.", default: tokens}
                tolerance: {type: number, default: 0.000001}
                checker:
                  type: object
                  required: [language, code]
                  properties: {language: {type: string}, code: {type: string}}
                stop_on_failure: {type: boolean}
                timeout: {type: number, description: "Seconds for each test, without any wait for a core."}
                cpu_time: {type: number, description: Seconds for each test.}
                memory: {type: integer, description: Bytes for each test.}
                output_limit: {type: integer, description: Bytes for each test.}
                compile_timeout: {type: number}
                files: {$ref: "#/components/schemas/GivenFiles"}
                env: {$ref: "#/components/schemas/Pairs"}
                profile: {type: string}
                agent: {type: string}
      responses:
        "200":
          description: The verdicts. A failure of sandpool's own, or of the checker, is a problem and never a verdict.
          content: {application/json: {schema: {$ref: "#/components/schemas/Report"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions:
    get:
      summary: List the caller's sessions, or for an admin everyone's. Durable ones come a page at a time.
      parameters:
        - {name: after, in: query, schema: {type: string}, description: The `next` of the page before.}
        - {name: limit, in: query, schema: {type: integer, maximum: 1000, default: 1000}}
      responses:
        "200":
          description: The sessions.
          content:
            application/json:
              schema:
                type: object
                required: [sessions]
                properties: {sessions: {$ref: "#/components/schemas/Sessions"}, next: {type: string}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      summary: Open a session, or join the open one of that name.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                profile: {type: [string, "null"]}
                stateful: {type: boolean, description: Python blocks share one interpreter.}
                name: {type: string, description: Stands in for the id in every route.}
                env: {$ref: "#/components/schemas/Pairs", description: Variables for every run and process.}
                labels: {$ref: "#/components/schemas/Pairs", description: Your own notes on the session.}
                idle: {type: number, description: "Seconds without use before it ends, within the profile's limit."}
                durable: {type: boolean, description: It is parked where another would end.}
                snapshot: {type: string, description: The id or the name of a snapshot to start from.}
      responses:
        "200":
          description: The session that already had this name.
          content: {application/json: {schema: {$ref: "#/components/schemas/Opened"}}}
        "201":
          description: The new session.
          content: {application/json: {schema: {$ref: "#/components/schemas/Opened"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      summary: Describe a session.
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      summary: Close a session, cancelling its run and deleting its files.
      responses:
        "204": {description: Closed.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/run:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      summary: Run in the session, after its earlier runs. Returned files are listed without their contents.
      requestBody: {$ref: "#/components/requestBodies/Run"}
      responses:
        "200": {$ref: "#/components/responses/Result"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/cancel:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      summary: Cancel the session's current run, if there is one.
      responses:
        "204": {description: Done.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/restart:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      summary: Cancel the current run and end all the session's processes. Its files stay.
      responses:
        "204": {description: Done.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/checkpoint:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      summary: Save the session now, after its runs. This makes it durable, as pausing and parking do.
      responses:
        "200":
          description: Whether anything had changed.
          content:
            application/json:
              schema: {type: object, required: [written], properties: {written: {type: boolean}, warning: {type: string}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/pause:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      summary: Save the session, and stop its processes until the next request.
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/park:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      summary: Save the session, end its processes, and give its sandbox back.
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/resume:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      summary: Wake a paused or parked session, as any request for its files or code would.
      responses:
        "200": {$ref: "#/components/responses/Session"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/fork:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      summary: Open new sessions with copies of its files and variables. All of them open, or none.
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {count: {type: integer, minimum: 1, maximum: 100, default: 1}}}
      responses:
        "201":
          description: The new sessions.
          content:
            application/json:
              schema: {type: object, required: [ids], properties: {ids: {type: array, items: {type: string}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/snapshots:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      summary: Keep its files and variables as they are now, to open sessions from.
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {name: {type: [string, "null"]}}}
      responses:
        "201":
          description: The snapshot.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Opened"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/export:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      summary: Download the session as one file, which is not encrypted.
      responses:
        "200": {description: The file., content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/import:
    post:
      summary: Open a durable session from an exported one.
      parameters:
        - {name: name, in: query, schema: {type: string}}
        - {name: profile, in: query, schema: {type: string}, description: "Left out, it is the one that the file names."}
      requestBody: {content: {application/octet-stream: {}}}
      responses:
        "201":
          description: The new session.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Opened"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/snapshots:
    get:
      summary: List the caller's snapshots.
      responses:
        "200":
          description: The snapshots.
          content:
            application/json:
              schema: {type: object, properties: {snapshots: {type: array, items: {$ref: "#/components/schemas/Snapshot"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/snapshots/{path}:
    parameters: [{name: path, in: path, required: true, schema: {type: string}, description: Its id or its name.}]
    delete:
      summary: Delete a snapshot. Sessions that were opened from it stay.
      responses:
        "204": {description: Deleted.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/gc:
    post:
      summary: For an admin. Delete from the store what has expired, and what a crash has left.
      responses:
        "200":
          description: What was deleted.
          content:
            application/json:
              schema: {type: object, properties: {sessions: {type: integer}, checkpoints: {type: integer}, bytes: {type: integer}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/contexts:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      summary: The session's contexts, which are its lasting interpreters.
      responses:
        "200":
          description: A language's default context is listed once it has been used, and Python's always.
          content:
            application/json:
              schema:
                type: object
                required: [contexts]
                properties: {contexts: {type: array, items: {$ref: "#/components/schemas/Context"}}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      summary: Add a context. Its interpreter starts with its first cell.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                language: {type: string, default: python, description: "python, javascript, typescript or bash."}
                cwd: {type: string, description: "The folder in which it starts, which its first cell makes if it is missing."}
      responses:
        "201":
          description: The context.
          content: {application/json: {schema: {$ref: "#/components/schemas/Context"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/contexts/{name}:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Context"}]
    delete:
      summary: End the context's interpreter, and remove the context.
      responses:
        "204": {description: Done.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/contexts/{name}/restart:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Context"}]
    post:
      summary: End the context's interpreter, even in the middle of a cell. Its next cell gets a new one.
      responses:
        "204": {description: Done.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/files:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      summary: List up to 10,000 regular files, in no order.
      responses:
        "200":
          description: The files.
          content:
            application/json:
              schema:
                type: object
                required: [files, files_omitted]
                properties:
                  files:
                    type: array
                    items: {type: object, required: [path, size], properties: {path: {type: string}, size: {type: integer}}}
                  files_omitted: {type: integer}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/files/{path}:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}]
    get:
      summary: Download a regular file, or a range of it.
      parameters:
        - {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
        - {name: length, in: query, schema: {type: integer, minimum: 0}, description: The most bytes to give.}
      responses:
        "200": {description: Its bytes., content: {application/octet-stream: {}}}
        default: {$ref: "#/components/responses/Problem"}
    put:
      summary: Upload a file. One that fails leaves the earlier file of that name as it was.
      parameters: [{name: executable, in: query, schema: {type: boolean}}]
      requestBody: {content: {application/octet-stream: {}}}
      responses:
        "204": {description: Saved.}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      summary: Delete a file, a link or a folder.
      parameters: [{name: recursive, in: query, schema: {type: boolean}, description: Needed for a folder that is not empty.}]
      responses:
        "204": {description: Deleted.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/stat/{path}:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}]
    get:
      summary: Describe a file or a folder. A link at the end of the path is not followed.
      responses:
        "200":
          description: What is there.
          content: {application/json: {schema: {$ref: "#/components/schemas/Entry"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/folders/{path}:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}]
    get:
      summary: List a folder.
      parameters: [{name: depth, in: query, schema: {type: integer, minimum: 1, default: 1}}]
      responses:
        "200":
          description: Its entries, each with its path from this folder.
          content:
            application/json:
              schema:
                type: object
                required: [entries, truncated]
                properties:
                  entries: {type: array, items: {$ref: "#/components/schemas/Entry"}}
                  truncated: {type: boolean, description: Some were left out.}
        default: {$ref: "#/components/responses/Problem"}
    put:
      summary: Make a folder, and those above it.
      responses:
        "204": {description: It exists.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/move:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      summary: Move or rename a file or a folder, and make the folders above its new place.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [from, to]
              properties:
                from: {type: string}
                to: {type: string}
      responses:
        "204": {description: Moved.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/archive/{path}:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}]
    get:
      summary: Download a folder's contents as one tar. The code chose what is in it, so extract it with care.
      responses:
        "200": {description: The archive., content: {application/x-tar: {}}}
        default: {$ref: "#/components/responses/Problem"}
    put:
      summary: Extract a tar, which may be compressed with gzip, into a folder.
      requestBody: {required: true, content: {application/x-tar: {}}}
      responses:
        "204": {description: Extracted.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/watch/{path}:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Path"}]
    get:
      summary: Follow the changes in a folder, from the moment of the answer's head.
      parameters: [{name: recursive, in: query, schema: {type: boolean}}]
      responses:
        "200":
          description: Events named change, whose data is a Change. The last may be named error, and hold a Failure.
          content: {text/event-stream: {}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/processes:
    parameters: [{$ref: "#/components/parameters/Id"}]
    get:
      summary: List the processes that run, and the last 32 that have ended.
      responses:
        "200":
          description: The processes.
          content:
            application/json:
              schema:
                type: object
                required: [processes]
                properties: {processes: {type: array, items: {$ref: "#/components/schemas/Process"}}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      summary: Start a process, from either a command or an argv. It outlives the request.
      description: >-
        To get all its output in the same request, send "Accept: text/event-stream". To write to it as well, send
        "Connection: Upgrade" and "Upgrade: sandpool".
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                command: {type: string, description: "A line for bash, or else sh."}
                argv: {type: array, items: {type: string}, description: A program and its arguments.}
                cwd: {type: string}
                env: {$ref: "#/components/schemas/Pairs"}
                timeout: {type: number, description: Seconds until it is terminated.}
                stdin: {type: boolean, description: "Keeps its input open. Without this or a terminal, that is empty."}
                terminal: {$ref: "#/components/schemas/TerminalSize"}
                agent: {type: string}
      responses:
        "101": {$ref: "#/components/responses/Upgraded"}
        "200": {$ref: "#/components/responses/ProcessEvents"}
        "201":
          description: It has started.
          content: {application/json: {schema: {$ref: "#/components/schemas/Process"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/processes/{number}:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Process"}]
    get:
      summary: Describe a process.
      responses:
        "200":
          description: The process.
          content: {application/json: {schema: {$ref: "#/components/schemas/Process"}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      summary: End a process and its descendants, with SIGTERM and after 2 seconds with SIGKILL, and wait.
      responses:
        "200":
          description: The process.
          content: {application/json: {schema: {$ref: "#/components/schemas/Process"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/processes/{number}/output:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Process"}]
    get:
      summary: Follow a process's output until it exits. An upgraded connection also takes input.
      parameters:
        - name: position
          in: query
          schema: {type: integer, minimum: 0, default: 0}
          description: >-
            Where to begin, in bytes of both streams. What is no longer kept is passed over, and a position that the
            output has not reached yet is waited for.
      responses:
        "101": {$ref: "#/components/responses/Upgraded"}
        "200": {$ref: "#/components/responses/ProcessEvents"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/processes/{number}/input:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Process"}]
    post:
      summary: Write to a process's stdin or terminal. It waits while the process does not read.
      parameters: [{name: close, in: query, schema: {type: boolean}, description: Then end its input.}]
      requestBody: {content: {application/octet-stream: {}}}
      responses:
        "204": {description: Written.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/processes/{number}/wait:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Process"}]
    post:
      summary: Wait for a process to exit.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                timeout: {type: number, minimum: 0, description: The most seconds to wait.}
      responses:
        "200":
          description: The process, which is still running if the timeout passed first.
          content: {application/json: {schema: {$ref: "#/components/schemas/Process"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/processes/{number}/signal:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Process"}]
    post:
      summary: Send a signal to a process's group.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [signal]
              properties:
                signal: {type: [integer, string], description: "A number, or a name such as SIGINT."}
      responses:
        "204": {description: Sent.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/processes/{number}/resize:
    parameters: [{$ref: "#/components/parameters/Id"}, {$ref: "#/components/parameters/Process"}]
    post:
      summary: Change the size of a process's terminal.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/TerminalSize"}}}
      responses:
        "204": {description: Resized.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/ports/{number}:
    parameters:
      - {$ref: "#/components/parameters/Id"}
      - {name: number, in: path, required: true, schema: {type: integer, minimum: 1, maximum: 65535}}
    get:
      summary: Connect to a TCP server on the sandbox's loopback.
      description: 'It needs "Connection: Upgrade" and "Upgrade: sandpool".'
      responses:
        "101": {$ref: "#/components/responses/Upgraded"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/rotate:
    post:
      summary: Replace the sandboxes of every profile, or of one, and wait. For an admin.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                profile: {type: [string, "null"]}
                pull: {type: boolean}
                all: {type: boolean, description: "Then each peer that is ready, one after another."}
      responses:
        "200": {$ref: "#/components/responses/Ok"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/status:
    get:
      summary: Profiles, sandboxes, sessions and the queue. For an admin.
      responses:
        "200": {description: The state., content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/audit:
    get:
      summary: Search the audit log, newest first, or follow it. A tenant gets only its own records.
      description: >-
        With `Accept: text/event-stream` it follows the log: each `record` event holds one record, and an `id` line
        holds the cursor to go on from, as `after` or in `Last-Event-ID`. audit.md describes the records.
        The stream ends at a reload, and at once if its token is revoked. An unknown or repeated parameter is a 400.
      parameters:
        - {name: tenant, in: query, schema: {type: string}}
        - {name: agent, in: query, schema: {type: string}}
        - {name: session, in: query, schema: {type: string}, description: A session's id or the start of it.}
        - {name: profile, in: query, schema: {type: string}}
        - {name: status, in: query, schema: {type: string}, description: "A run's status, or `not_ok` for all but `ok`."}
        - {name: rule, in: query, schema: {type: string}, description: A rule of the policy that was broken.}
        - {name: alert, in: query, schema: {type: string}}
        - {name: event, in: query, schema: {type: string}}
        - {name: id, in: query, schema: {type: string}, description: A run's id or the start of it.}
        - {name: since, in: query, schema: {type: string}, description: "A time ago, such as 2h, or a date. Write + as %2B."}
        - {name: until, in: query, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: before, in: query, schema: {type: string}, description: "A cursor. Gives older records, newest first."}
        - {name: after, in: query, schema: {type: string}, description: "A cursor, or `start`. Gives later records, oldest first."}
        - {name: join, in: query, schema: {type: boolean, default: true}, description: Whether a run's start is merged into its end.}
      responses:
        "200":
          description: One page. It may be short or empty though `next` is set.
          content:
            text/event-stream: {}
            application/json:
              schema:
                type: object
                required: [records, next, latest, damaged, source, note]
                properties:
                  records: {type: array, items: {type: object, additionalProperties: true, required: [v, time, event]}}
                  next: {type: [string, "null"], description: The cursor that goes on in the same direction.}
                  latest: {type: string, description: The cursor for `after` that gives what is later than this page.}
                  damaged: {type: integer, description: Lines that were passed over because they are no records.}
                  source: {enum: [file, memory]}
                  note: {type: [string, "null"], description: Says so if only recent records can be searched.}
        default: {$ref: "#/components/responses/Problem"}
  /metrics:
    get:
      summary: Prometheus text, for an admin or a tenant with metrics set.
      responses:
        "200": {description: The metrics., content: {"text/plain; version=0.0.4; charset=utf-8": {}}}
        default: {$ref: "#/components/responses/Problem"}
  /healthz:
    get:
      summary: The daemon answers.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Ok"}
        default: {$ref: "#/components/responses/Problem"}
  /readyz:
    get:
      summary: The default profile has a sandbox, and the daemon is not draining.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Ok"}
        default: {$ref: "#/components/responses/Problem"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: Needed by all but a Unix socket's owner.}
  parameters:
    Id: {name: id, in: path, required: true, schema: {type: string}, description: A session's id or its name.}
    Context: {name: name, in: path, required: true, schema: {type: string}, description: A context's id or a language.}
    Process: {name: number, in: path, required: true, schema: {type: integer, minimum: 1}}
    Path:
      name: path
      in: path
      required: true
      schema: {type: string}
      description: >-
        It may hold slashes. A relative path lies in the workspace, and an absolute one starts with %2F. Except under
        /files, an empty path means the workspace itself.
  requestBodies:
    Run:
      required: true
      content:
        application/json:
          schema:
            type: object
            description: >-
              Either markdown or blocks. A null counts as left out. Bad JSON is a 400 whose detail gives the line and
              column. A body is a 413 past 64 MiB, past 100,000 items, or if parsing it would take more than 8 MiB and
              20 times its size in memory.
            additionalProperties: false
            properties:
              markdown: {type: string}
              blocks:
                type: array
                maxItems: 1000
                items:
                  type: object
                  required: [language, code]
                  properties: {language: {type: string}, code: {type: string}}
              timeout: {type: number, description: Seconds for each block.}
              cpu_time: {type: number, description: Seconds of CPU time for each block.}
              memory: {type: integer, description: The most bytes that a block's peak may be.}
              buffered: {type: boolean, description: Python blocks buffer their stdout.}
              stdin: {type: string}
              stdin_base64: {type: string, description: In place of stdin.}
              files: {$ref: "#/components/schemas/GivenFiles"}
              profile: {type: string}
              agent: {type: string}
              default_language: {type: string, description: For fences with no tag.}
              context: {type: string, description: "Runs the blocks as cells of the session's context with this id, or of this language's default one."}
              cwd: {type: string, description: The folder in which the blocks start.}
              env: {$ref: "#/components/schemas/Pairs", description: Variables for this run.}
  responses:
    Ok:
      description: All is well.
      content: {application/json: {schema: {type: object, required: [status], properties: {status: {const: ok}}}}}
    Result:
      description: The result, also of code that failed, timed out or was rejected.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Result"}}
        text/event-stream: {}
    Session:
      description: The session.
      content: {application/json: {schema: {$ref: "#/components/schemas/Session"}}}
    ProcessEvents:
      description: |
        Server-sent events, whose data is JSON:
        - start: a Process; only from the request that starts it
        - stdout, stderr: an Output
        - exit: an Exit; the last event
        - error: a Failure; the last event, in place of exit
      content: {text/event-stream: {}}
    Upgraded:
      description: |
        Frames follow, both ways. Each is a type byte, a 4-byte big-endian length, and at most 64 KiB. The types are:
        - 0, ping: empty, and to be passed over
        - 1, data: stdin, stdout, or a connection's bytes
        - 2, stderr: only from the daemon
        - 3, end: empty; no more data comes from this end
        - 4, close: the daemon's last frame; JSON of an Exit, a Failure or {}
        - 5, start: the daemon's first frame for a process that this request started; JSON of a Process
    Problem:
      description: An error. docs/http.md lists the statuses.
      content:
        application/problem+json:
          schema:
            type: object
            required: [title, status, code, detail]
            properties:
              title: {type: string}
              status: {type: integer}
              code: {$ref: "#/components/schemas/Code"}
              detail: {type: string, description: For people. Its words may change.}
              id: {type: string, description: Under which the audit log has a run that failed.}
  schemas:
    Code:
      description: What went wrong, for programs. A code keeps its meaning. Later releases may add some.
      enum:
        - invalid  # the request is malformed
        - limit  # the request is past a limit
        - no_space  # the files do not fit
        - bad_cwd  # the cwd cannot be entered
        - name_taken  # a session of that name is open with other settings
        - command_not_found  # the image has no such program
        - command_not_runnable  # the program cannot be started
        - stdin_closed  # the process takes no input
        - stream_broken  # a stream broke off in the sandbox
        - permission_denied  # the sandbox's code could not do that to the path either
        - already_exists  # something that is no folder is there
        - is_a_folder  # a file was expected
        - not_a_folder  # a part of the path is no folder
        - not_a_file  # it is a link, a pipe, a socket or a device
        - folder_not_empty  # removing it needs recursive
        - unauthorized  # the token is missing or wrong
        - denied  # the tenant may not do that
        - rejected  # policy forbids the command or the variable
        - budget_used  # the session has used up its runs or its time
        - not_found  # there is no such thing, and no code below says what
        - route_not_found  # there is no such route
        - session_not_found  # there is no such session
        - file_not_found  # there is no such file or folder
        - process_not_found  # there is no such process, or it is no longer remembered
        - checker_failed  # a job's checker did not compile, crashed or was rejected
        - context_not_found  # the session has no such context
        - too_many_contexts  # the session has no room for another context
        - connection_refused  # nothing listens on that port
        - audit_disabled  # the config has turned the audit log off
        - cursor_expired  # the audit log no longer has the place that a cursor names
        - provider_throttled  # the provider of an offloaded profile is at a limit of its own, and nothing ran
        - provider_limit  # the request or its timeout is above what that provider takes
        - provider_unavailable  # it cannot be reached or refused the credentials, and nothing ran
        - provider_failed  # it failed once the request was sent, so the code may have run
        - provider_unsupported  # it cannot do this, such as start a process
        - method_not_allowed  # the route takes only the methods in the Allow header
        - session_ended  # the session expired, was closed or lost its sandbox
        - busy  # a queue is full or a limit on sessions or rate was reached; try again
        - too_many_processes  # the session has no room for another process
        - cancelled  # the request was cancelled
        - sandbox_lost  # the sandbox ended or stopped answering
        - unavailable  # the engine, the image or a peer cannot be used now
        - wall_missing  # a protection could not be applied, so nothing ran
        - store_failed # The store is full or out of reach. Nothing was lost.
        - quota_exceeded
        - not_durable # The profile lets nothing be written to disk.
        - session_parked # It was parked during the request. Ask again.
        - session_paused # An E2B sandbox, which has to be resumed first.
        - session_elsewhere # Another daemon on the same store holds it.
        - snapshot_not_found
        - checkpoint_damaged
        - checkpoint_too_large
        - manifest_damaged
        - wrong_key
        - audit_failed  # the audit log could not be written, so nothing ran
        - shutting_down  # the daemon takes no new work
        - shortage  # the daemon is out of memory, threads or descriptors
        - internal  # any other failure of the daemon
    Failure:
      type: object
      description: An error in mid-stream.
      required: [code, detail]
      properties: {code: {$ref: "#/components/schemas/Code"}, detail: {type: string}, id: {type: string}}
    Pairs: {type: object, additionalProperties: {type: string}}
    Opened: {type: object, required: [id], properties: {id: {type: string}}}
    Entry:
      type: object
      required: [path, type, size, mode, modified, target]
      properties:
        path: {type: string}
        type: {enum: [file, folder, link, other]}
        size: {type: integer}
        mode: {type: integer, description: The permission bits.}
        modified: {type: string, format: date-time}
        target: {type: [string, "null"], description: Of a link.}
    Change:
      type: object
      required: [type, path]
      properties:
        type:
          enum: [create, write, remove, rename, chmod, overflow]
          description: A move is a rename of the old name and a create of the new. After overflow, some were lost.
        path: {type: string, description: From the watched folder.}
    Context:
      type: object
      required: [id, language, cwd]
      properties: {id: {type: string}, language: {type: string}, cwd: {type: string}}
    TerminalSize:
      type: object
      required: [rows, columns]
      additionalProperties: false
      properties: {rows: {type: integer}, columns: {type: integer}}
    Process:
      type: object
      required: [number, pid, command, cwd, terminal, status, exit_code, signal]
      properties:
        number: {type: integer, description: Names it in its session.}
        pid: {type: integer, description: Inside the sandbox.}
        command: {type: string, description: As a shell line.}
        cwd: {type: string, description: "As it was given, or empty."}
        terminal: {type: boolean}
        status: {enum: [running, ok, failed, timeout, cancelled, out_of_memory, error]}
        exit_code: {type: [integer, "null"]}
        signal: {type: [integer, "null"]}
    Output:
      type: object
      required: [text]
      properties:
        text: {type: string}
        base64: {type: string, description: "The exact bytes, where they are not the text's UTF-8."}
        position: {type: integer, description: "Of its first byte in a process's output, counting both streams."}
    Exit:
      type: object
      required: [status, exit_code, signal]
      properties:
        status: {enum: [ok, failed, timeout, cancelled, out_of_memory, error]}
        exit_code: {type: integer, description: "After a signal, 128 and its number."}
        signal: {type: [integer, "null"]}
    Result:
      type: object
      required: [id, status, exit_code, duration_ms, output, hint, error, agent, blocks, files, files_omitted]
      properties:
        id: {type: string}
        status: {enum: [ok, failed, timeout, error, rejected, no_code, cancelled, out_of_memory, compile_error]}
        exit_code: {type: integer}
        duration_ms: {type: number}
        queue_ms: {type: number}
        output: {type: string}
        hint: {type: [string, "null"]}
        error: {type: [string, "null"]}
        agent: {type: [string, "null"]}
        state_lost: {type: boolean, description: A stateful session's interpreter was ended.}
        woke: {$ref: "#/components/schemas/Wake", description: Only in the first run after a wake.}
        blocks:
          type: array
          items:
            type: object
            required: [language, status, exit_code, stdout, stderr, stdout_bytes, stderr_bytes, truncated, violations]
            properties:
              language: {type: string}
              status: {enum: [ok, failed, timeout, error, rejected, cancelled, out_of_memory, compile_error, skipped, not_run]}
              exit_code: {type: [integer, "null"]}
              stdout: {type: string}
              stderr: {type: string}
              stdout_bytes: {type: integer}
              stderr_bytes: {type: integer}
              truncated: {type: boolean}
              wall_ms: {type: number}
              cpu_ms: {type: number}
              peak_memory_bytes: {type: integer}
              value: {type: string, description: "Of a cell's last expression, as text."}
              images: {type: array, items: {type: string}, description: "Every PNG that a cell showed, in base64."}
              displays:
                type: array
                description: The MIME bundles that a cell showed, in order. Bytes are in base64.
                items: {type: object, additionalProperties: true}
              exception:
                type: object
                description: The exception that ended a cell.
                required: [name, message, traceback]
                properties: {name: {type: string}, message: {type: string}, traceback: {type: string}}
              violations:
                type: array
                items:
                  type: object
                  properties:
                    rule: {type: string}
                    action: {enum: [deny, warn]}
                    block: {type: integer}
                    line: {type: integer}
                    message: {type: string}
        files:
          type: array
          items:
            type: object
            required: [path, size, sha256]
            properties:
              path: {type: string}
              size: {type: integer}
              sha256: {type: string}
              base64: {type: string}
              omitted: {const: true, description: The contents were past the 32 MiB that one result holds.}
        files_omitted: {type: integer}
    GivenFiles:
      type: array
      maxItems: 10000
      items:
        type: object
        required: [path, base64]
        properties: {path: {type: string}, base64: {type: string}, executable: {type: boolean}}
    Verdict:
      enum: [accepted, wrong_answer, time_limit, memory_limit, output_limit, runtime_error, compile_error, rejected, skipped]
    Report:
      type: object
      required: [id, verdict, passed, total, duration_ms, queue_ms, build, tests]
      properties:
        id: {type: string, description: Of the job's run in the audit log.}
        verdict: {$ref: "#/components/schemas/Verdict"}
        passed: {type: integer}
        total: {type: integer}
        duration_ms: {type: number}
        queue_ms: {type: number}
        build:
          type: [object, "null"]
          properties:
            cached: {type: boolean}
            exit_code: {type: [integer, "null"]}
            stdout: {type: string}
            stderr: {type: string}
            stdout_bytes: {type: integer}
            stderr_bytes: {type: integer}
            truncated: {type: boolean}
            wall_ms: {type: number}
            cpu_ms: {type: number}
            peak_memory_bytes: {type: integer}
        tests:
          type: array
          items:
            type: object
            properties:
              verdict: {$ref: "#/components/schemas/Verdict"}
              note: {type: [string, "null"], description: Why it failed.}
              exit_code: {type: [integer, "null"]}
              stdout: {type: string}
              stderr: {type: string}
              stdout_bytes: {type: integer}
              stderr_bytes: {type: integer}
              truncated: {type: boolean}
              wall_ms: {type: number}
              cpu_ms: {type: number}
              peak_memory_bytes: {type: integer}
    Status:
      type: object
      required: [draining, instance, profiles, sandboxes, sessions, queue]
      properties:
        draining: {type: boolean}
        instance: {type: string}
        profiles:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              image: {type: [string, "null"]}
              image_id: {type: [string, "null"]}
              provider: {enum: [azure, lambda, null], description: "Where it sends its runs, if it is offloaded."}
              min: {type: integer}
              max: {type: integer}
              generation: {type: integer}
              error: {type: [string, "null"], description: Why the last start failed.}
              warning: {type: [string, "null"], description: "Why its Python blocks get a plain interpreter, if a fork server failed its trial."}
        sandboxes:
          type: array
          items:
            type: object
            properties:
              name: {type: [string, "null"]}
              profile: {type: string}
              provider: {enum: [azure, lambda], description: "Only for a run or a session that is offloaded."}
              tenant: {type: [string, "null"]}
              state: {enum: [starting, idle, busy, session, retiring]}
              fork_server: {enum: [none, plain, preloaded, null]}
              draining: {type: boolean}
              sessions_served: {type: integer}
              age_s: {type: integer}
        sessions: {$ref: "#/components/schemas/Sessions"}
        queue: {type: object, properties: {waiting: {type: integer}, limit: {type: integer}}}
    Sessions: {type: array, items: {$ref: "#/components/schemas/Session"}}
    Session:
      type: object
      properties:
        id: {type: string}
        name: {type: [string, "null"]}
        profile: {type: string}
        tenant: {type: [string, "null"]}
        own: {type: boolean, description: "It is the caller's. An admin also sees those of others, but cannot enter them."}
        provider: {enum: [azure, null], description: "Where it runs, if it is offloaded."}
        state: {enum: [live, paused, parked]}
        sandbox: {type: [string, "null"]}
        stateful: {type: boolean}
        durable: {type: boolean}
        failed_checkpoints: {type: integer, description: In a row. Above 0 its latest changes are not in the store.}
        busy: {type: boolean, description: A run is under way or waiting.}
        runs: {type: integer}
        processes: {type: integer, description: How many are running.}
        idle_s: {type: integer}
        idle_limit_s: {type: number}
        labels: {$ref: "#/components/schemas/Pairs"}
        woke: {$ref: "#/components/schemas/Wake", description: "Of its last wake, if it has had one here."}
    Wake:
      type: object
      properties:
        checkpoint_age_s: {type: number}
        recovered: {type: boolean, description: "It had not been parked, so what came after that checkpoint is gone."}
        warning: {type: [string, "null"]}
        lost_variables: {type: array, items: {type: string}}
        lost_contexts: {type: array, items: {type: string}}
        lost_processes: {type: integer}
        lost_files: {type: integer}
    Snapshot:
      type: object
      properties:
        id: {type: string}
        name: {type: [string, "null"]}
        session: {type: string}
        profile: {type: string}
        created: {type: string, format: date-time}
        size: {type: integer}
