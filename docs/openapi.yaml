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
  /v1/sessions:
    get:
      summary: List the caller's sessions, or for an admin everyone's.
      responses:
        "200":
          description: The sessions.
          content:
            application/json:
              schema: {type: object, required: [sessions], properties: {sessions: {$ref: "#/components/schemas/Sessions"}}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      summary: Open a session.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                profile: {type: [string, "null"]}
                stateful: {type: boolean, description: Python blocks share one interpreter.}
      responses:
        "201":
          description: The session.
          content:
            application/json:
              schema: {type: object, required: [id], properties: {id: {type: string}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}:
    parameters: [{$ref: "#/components/parameters/Id"}]
    delete:
      summary: Close a session, cancelling its run and deleting its files.
      responses:
        "204": {description: Closed.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/sessions/{id}/run:
    parameters: [{$ref: "#/components/parameters/Id"}]
    post:
      summary: Run in the session, after its earlier requests. Returned files are listed without their contents.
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
    parameters:
      - {$ref: "#/components/parameters/Id"}
      - {name: path, in: path, required: true, schema: {type: string}, description: Relative; it may hold slashes.}
    get:
      summary: Download a regular file.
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
      summary: Delete a file, a link or an empty folder.
      responses:
        "204": {description: Deleted.}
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
    Id: {name: id, in: path, required: true, schema: {type: string}}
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
              stdin: {type: string}
              stdin_base64: {type: string, description: In place of stdin.}
              files:
                type: array
                maxItems: 10000
                items:
                  type: object
                  required: [path, base64]
                  properties: {path: {type: string}, base64: {type: string}, executable: {type: boolean}}
              profile: {type: string}
              agent: {type: string}
              default_language: {type: string, description: For fences with no tag.}
  responses:
    Ok:
      description: All is well.
      content: {application/json: {schema: {type: object, required: [status], properties: {status: {const: ok}}}}}
    Result:
      description: The result, also of code that failed, timed out or was rejected.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Result"}}
        text/event-stream: {}
    Problem:
      description: An error. docs/daemon.md lists the statuses.
      content:
        application/problem+json:
          schema:
            type: object
            required: [title, status, detail]
            properties:
              title: {type: string}
              status: {type: integer}
              detail: {type: string}
              id: {type: string, description: Under which the audit log has a run that failed.}
  schemas:
    Result:
      type: object
      required: [id, status, exit_code, duration_ms, output, hint, error, agent, blocks, files, files_omitted]
      properties:
        id: {type: string}
        status: {enum: [ok, failed, timeout, error, rejected, no_code, cancelled, out_of_memory]}
        exit_code: {type: integer}
        duration_ms: {type: number}
        output: {type: string}
        hint: {type: [string, "null"]}
        error: {type: [string, "null"]}
        agent: {type: [string, "null"]}
        state_lost: {type: boolean, description: A stateful session's interpreter was ended.}
        blocks:
          type: array
          items:
            type: object
            required: [language, status, exit_code, stdout, stderr, stdout_bytes, stderr_bytes, truncated, violations]
            properties:
              language: {type: string}
              status: {enum: [ok, failed, timeout, error, rejected, cancelled, out_of_memory, skipped, not_run]}
              exit_code: {type: [integer, "null"]}
              stdout: {type: string}
              stderr: {type: string}
              stdout_bytes: {type: integer}
              stderr_bytes: {type: integer}
              truncated: {type: boolean}
              value: {type: string, description: "Of a cell's last expression, as text."}
              images: {type: array, items: {type: string}, description: "A cell's figures, as PNG in base64."}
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
              tenant: {type: [string, "null"]}
              state: {enum: [starting, idle, busy, session, retiring]}
              fork_server: {enum: [none, plain, preloaded, null]}
              draining: {type: boolean}
              sessions_served: {type: integer}
              age_s: {type: integer}
        sessions: {$ref: "#/components/schemas/Sessions"}
        queue: {type: object, properties: {waiting: {type: integer}, limit: {type: integer}}}
    Sessions:
      type: array
      items:
        type: object
        properties:
          id: {type: string}
          profile: {type: string}
          tenant: {type: [string, "null"]}
          sandbox: {type: string}
          busy: {type: boolean}
          runs: {type: integer}
          idle_s: {type: integer}
