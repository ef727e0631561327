openapi: 3.1.0
info:
  title: streamguard
  description: >-
    Look up, search, review and pause calls. Times are RFC 3339 in UTC, and a higher score always
    means more likely a spoof. Objects may gain fields.
servers: [{url: .}]
security: [{bearer: []}, {header: []}, {query: []}]
paths:
  /calls:
    get:
      operationId: searchCalls
      summary: A page of calls, newest first
      responses:
        "200":
          description: The calls that pass every filter
          content:
            application/json:
              schema:
                type: object
                required: [calls, next]
                properties:
                  calls: {type: array, items: &call {$ref: "#/components/schemas/Call"}}
                  next: {type: [string, "null"], description: The cursor of the next page}
        default: &error {$ref: "#/components/responses/Error"}
  /calls/{id}:
    parameters: [&id {$ref: "#/components/parameters/id"}]
    get:
      operationId: getCall
      summary: One call, live or ended
      responses:
        "200": &record {description: The call, content: {application/json: {schema: *call}}}
        default: *error
    delete:
      operationId: deleteCall
      summary: Delete a call that is no longer live, with its timeline, audio and events
      responses:
        "204": {description: Deleted}
        default: *error
  /calls/{id}/timeline:
    parameters: [*id]
    get:
      operationId: getTimeline
      summary: Each leg's verdicts
      responses:
        "200":
          description: The timeline
          content:
            application/json:
              schema:
                type: object
                required: [legs]
                properties:
                  legs:
                    type: array
                    items:
                      type: object
                      required: [channel, verdicts]
                      properties:
                        channel: {type: integer}
                        verdicts:
                          type: array
                          items:
                            type: object
                            required: [end_s, label, spoof_score]
                            properties:
                              end_s: {type: number}
                              label: &label {$ref: "#/components/schemas/Label"}
                              spoof_score: &maybe_number {type: [number, "null"]}
        default: *error
  /calls/{id}/audio/{alert}:
    parameters:
      - *id
      - {name: alert, in: path, required: true, description: "Its place in `alerts`, from 0", schema: {type: integer, minimum: 0}}
    get:
      operationId: getAudio
      summary: The audio that was kept around an alert
      responses:
        "200": {description: 16-bit mono at the leg's own rate, content: {audio/wav: {}}}
        default: *error
  /calls/{id}/review:
    parameters: [*id]
    post:
      operationId: reviewCall
      summary: Say what the call really was, in place of any earlier review
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Review"}}}
      responses: {"200": *record, default: *error}
  /calls/{id}/pause:
    parameters: [*id]
    post:
      operationId: pauseCall
      summary: Stop scoring and keeping a live call's audio, as during a prompt or hold
      requestBody: &legs
        content: {application/json: {schema: {$ref: "#/components/schemas/Legs"}}}
      responses: &ordered
        "200": *record
        "202":
          description: The worker that has the call did not confirm within 3 s
          content: {application/json: {schema: *call}}
        default: *error
  /calls/{id}/resume:
    parameters: [*id]
    post:
      operationId: resumeCall
      summary: Score a paused leg again
      requestBody: *legs
      responses: *ordered
  /rates:
    get:
      operationId: getRates
      summary: How often reviewed calls raised an alert, for each model
      responses:
        "200":
          description: The most recently used model comes first
          content:
            application/json:
              schema:
                type: object
                required: [models]
                properties:
                  models:
                    type: array
                    items:
                      type: object
                      properties:
                        model: {type: string}
                        genuine: {type: integer, description: Calls reviewed as genuine}
                        false_alarms: {type: integer, description: Those of them that alerted}
                        false_alarm_rate: *maybe_number
                        spoof: {type: integer, description: Calls reviewed as spoofs}
                        caught: {type: integer, description: Those of them that alerted}
                        catch_rate: *maybe_number
        default: *error
  /events:
    get:
      operationId: followEvents
      summary: Verdicts, alerts, summaries and errors of all workers, as server-sent events
      parameters:
        - {name: call, in: query, description: Only the calls with this id or key, schema: {type: string}}
        - {name: Last-Event-ID, in: header, description: Start after this event, schema: {type: integer, minimum: 0}}
      responses:
        "200": {description: Each event's data is a JSON object, content: {text/event-stream: {}}}
        default: *error
  /scan:
    post:
      operationId: scanRecording
      summary: Score a recording, which is not stored
      parameters:
        - {name: name, in: query, description: The file's name, schema: {type: string}}
      requestBody: {required: true, content: {application/octet-stream: {}}}
      responses:
        "200":
          description: Its segments and summaries
          content: {application/json: {schema: {type: array, items: {type: object}}}}
        default: *error
  /healthz:
    get:
      operationId: getHealth
      summary: Whether this worker takes calls
      security: []
      responses:
        "200": {description: "`ok`, or `store unavailable`", content: {text/plain: {}}}
        "503": {description: "`full`, `overloaded` or `closing`", content: {text/plain: {}}}
  /metrics:
    get:
      operationId: getMetrics
      summary: This worker's metrics, for Prometheus
      responses:
        "200": {description: The metrics, content: {text/plain: {}}}
        default: *error
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    header: {type: apiKey, in: header, name: X-API-KEY}
    query: {type: apiKey, in: query, name: token}
  parameters:
    id:
      name: id
      in: path
      required: true
      description: A call's `source`, meaning the newest call with that id, or its `key`
      schema: {type: string}
  responses:
    Error:
      description: >-
        400 for bad input, 401 or 403 without access, 404 for an unknown call, 409 for one in the
        wrong state, 503 while the server is busy or the store is unavailable
      content:
        text/plain: {}
        application/json:
          schema:
            type: object
            required: [type, source, message]
            properties: {type: {const: error}, source: {type: string}, message: {type: string}}
  schemas:
    Label: {enum: [genuine, spoof, uncertain, no_speech]}
    Call:
      type: object
      required: [source, key, state, started_at, ended_at, protocol, model, thresholds, tags, label, alerted, message, legs, alerts, review]
      properties:
        source: {type: string, description: The id that the phone system gave}
        key: {type: string, description: "Names this call alone, even if its id is used again"}
        state: {enum: [live, ended, interrupted, refused]}
        started_at: &time {type: string, format: date-time}
        ended_at: {type: [string, "null"], format: date-time}
        protocol: {type: string}
        model: {type: string}
        thresholds: {type: object, properties: {spoof_at: {type: number}, genuine_at: {type: number}}}
        tags: {type: object, additionalProperties: {type: string}}
        label:
          description: >-
            `spoof` if any leg is, and otherwise the caller's label; never `genuine` after an alert
            or an interruption, and null for a refused call
          anyOf: [*label, {type: "null"}]
        alerted: {type: boolean}
        message: {type: [string, "null"], description: "What went wrong, if anything did"}
        legs: {type: array, items: {$ref: "#/components/schemas/Leg"}}
        alerts: {type: array, maxItems: 100, items: {$ref: "#/components/schemas/Alert"}}
        review:
          type: [object, "null"]
          properties:
            truth: {enum: [genuine, spoof]}
            note: {type: [string, "null"]}
            reviewed_at: *time
    Leg:
      description: The running summary of a leg that is scored
      type: object
      required: [channel, role, label, spoof_score, spoof_probability, duration_s, speech_s, heard_fraction, alerts, paused]
      properties:
        channel: {type: integer}
        role: &role {enum: [caller, agent]}
        label: *label
        reason: {type: string, description: "Why it is `uncertain`, if that is more than a weak score"}
        spoof_score: *maybe_number
        spoof_probability: *maybe_number
        replay_score: *maybe_number
        highest_score: {type: [number, "null"], description: Of any verdict that rests on enough speech for an alert}
        latest_label: {description: Of its latest verdict, anyOf: [*label, {type: "null"}]}
        duration_s: {type: number}
        speech_s: {type: number}
        heard_fraction: {type: number}
        loss_cause: {type: string, description: What kept any audio from being heard}
        alerts: {type: integer}
        paused: {type: boolean}
        paused_s: {type: number}
    Alert:
      type: object
      required: [time, channel, role, start_s, end_s, spoof_score, spoof_probability, audio_from_s]
      properties:
        time: *time
        channel: {type: integer}
        role: *role
        start_s: {type: number}
        end_s: {type: number}
        spoof_score: {type: number}
        spoof_probability: {type: number}
        audio_from_s: {type: [number, "null"], description: "Where its kept audio starts in the call, if any was kept"}
