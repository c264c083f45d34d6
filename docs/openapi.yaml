openapi: 3.1.0
info:
  title: gridpost ingest
  version: "1"
  description: How an application sends a message in. `ingest.md` has examples.
  license: { name: MIT, identifier: MIT }
servers:
  - url: https://{host}
    variables:
      host: { default: localhost, description: The host in the stack's output IngestUrl. }
security:
  - sigv4: []
paths:
  /namespaces/{namespace}/messages:
    post:
      operationId: submitMessage
      summary: Submit one message
      parameters:
        - name: namespace
          in: path
          required: true
          description: A namespace that lists the caller among its `submitters`.
          schema: { type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$" }
        - name: Idempotency-Key
          in: header
          description: Required for EO and EOIO. Within a namespace, one key is one message.
          schema: { type: string, minLength: 1, maxLength: 256 }
        - name: Gridpost-Qos
          in: header
          description: Replaces the type's QoS.
          schema: { $ref: "#/components/schemas/Qos" }
        - name: Gridpost-Queue-Name
          in: header
          description: Replaces the type's queue name, for EOIO. Up to 128 characters, as percent-encoded UTF-8.
          schema: { type: string, minLength: 1 }
        - name: Gridpost-Schedule
          in: header
          description: The id of a schedule that polls this namespace, as percent-encoded UTF-8. The message gets that entry's owners and fallback.
          schema: { type: string, minLength: 1 }
      requestBody:
        required: true
        description: An XML document, alone or in a SOAP envelope, or a zip or gzip archive of documents. Lambda limits the whole request to 6 MB. Send any other encoding than UTF-8 as application/octet-stream.
        content:
          application/octet-stream: {}
          application/xml: {}
          text/xml: {}
      responses:
        "202":
          description: EO, EOIO or an archive. The message is durable, and is validated and routed afterwards.
          headers:
            Gridpost-Message-Id: { $ref: "#/components/headers/MessageId" }
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Receipt" }
        "200":
          description: >
            BE. With `Gridpost-Receiver-Status`, the body and content type are the receiver's own. Without it the body
            is a receipt, because the channel gives no answer, no route wanted the message, or the key was used before.
          headers:
            Gridpost-Message-Id: { $ref: "#/components/headers/MessageId" }
            Gridpost-Receiver-Status:
              schema: { type: integer }
            Gridpost-Answer-Truncated:
              description: Set if the body is only the first 1 MiB of the answer.
              schema: { const: "true" }
          content:
            application/json:
              schema: { anyOf: [{ $ref: "#/components/schemas/Receipt" }, true] }
            "*/*": {}
        "400":
          description: "`bad_request`, `idempotency_key_required`, `not_well_formed`, `too_deep` or `dtd_forbidden`. Nothing was stored."
          content: &problem
            application/problem+json:
              schema: { $ref: "#/components/schemas/Problem" }
        "403":
          description: "`no_caller`, or `forbidden`, which is also the answer for a namespace that does not exist."
          content: *problem
        "404":
          description: "`not_found`: another path."
          content: *problem
        "405":
          description: "`method_not_allowed`."
          content: *problem
        "409":
          description: "`idempotency_key_reused`: the key was used for another body. For BE also `cancelled`."
          content: *problem
        "413":
          description: "`too_large`. Lambda may refuse such a request itself, with a body of its own."
          content: *problem
        "422":
          description: >
            `unknown_message_type`, `unknown_schedule` or `bad_archive`; nothing was stored. For BE also the code with which the message was rejected or
            failed, such as `schema_invalid`, `no_receiver` or `best_effort_multiple_receivers`; nothing was sent.
          content: *problem
        "502":
          description: "BE, `delivery_failed`: the one attempt failed. After a time-out the receiver may have the message."
          content: *problem
        "503":
          description: "`storage_unavailable`: send it again with the same key. For BE also `receiver_paused`, `receiver_closed`, `receiver_busy` or `worker_crashed`."
          content: *problem
        "504":
          description: "BE, `in_progress`: it is stored and may still be sent once. Ask again with the same key."
          content: *problem
components:
  securitySchemes:
    sigv4:
      type: apiKey
      in: header
      name: Authorization
      description: AWS Signature Version 4, for the service `lambda`.
  headers:
    MessageId:
      schema: { type: string, format: uuid }
  schemas:
    Qos:
      enum: [BE, EO, EOIO]
    Receipt:
      type: object
      required: [message_id, message_type, qos, queue_name, state, repeated]
      properties:
        message_id: { type: string, format: uuid }
        message_type: { type: string }
        qos: { $ref: "#/components/schemas/Qos" }
        queue_name: { type: [string, "null"] }
        state: { enum: [queued, holding, waiting, awaiting, failed, delivered, branched, split, stored, rejected, refused, cancelled, expired] }
        repeated: { type: boolean, description: Whether the key had been used before. }
        duplicate_of: { type: string, format: uuid, description: The message that this one is a copy of. }
    Problem:
      description: RFC 9457.
      type: object
      required: [type, title, status, detail, code]
      properties:
        type: { type: string, examples: ["urn:gridpost:problem:forbidden"] }
        title: { type: string }
        status: { type: integer }
        detail: { type: string }
        code: { type: string }
        message_id: { type: string, format: uuid, description: If the message was stored. }
        reasons:
          description: For a document that breaks rules, or is not the newest version.
          type: array
          items:
            type: object
            required: [code, text]
            properties: { code: { type: string }, text: { type: string }, series: { type: string } }
        receiver_status: { type: [integer, "null"] }
        receiver_body: { type: string }
