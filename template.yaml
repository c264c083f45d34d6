AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: gridpost, a message router for the energy market. Its name may have 47 characters. `gridpost apply` adds the stack <name>-receivers.

Parameters:
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
  LedgerRetentionDays:
    Description: How long finished messages stay in the ledger. Unfinished ones never expire.
    Type: Number
    Default: 90
    MinValue: 1
  ObjectRetentionDays:
    Description: How long payloads, records, acknowledgements and audit items stay in S3. 0 keeps them for ever. Otherwise at least LedgerRetentionDays.
    Type: Number
    Default: 0
    MinValue: 0
  LogRetentionDays:
    Type: Number
    Default: 90
    AllowedValues: [7, 14, 30, 60, 90, 180, 365, 731, 1827, 3653]
  KmsKeyArn:
    Description: Your own key for the table, buckets, queues and secrets. Empty uses keys that AWS manages.
    Type: String
    Default: ""
  EarlierKmsKeyArns:
    Description: Comma-separated keys that KmsKeyArn named before. Objects and secrets stay under the key that they got.
    Type: String
    Default: ""
  AuditObjectLockDays:
    Description: Object Lock on the audit bucket, which can never be turned off again. 0 leaves it off.
    Type: Number
    Default: 0
    MinValue: 0
  AuditObjectLockMode:
    Type: String
    Default: GOVERNANCE
    AllowedValues: [GOVERNANCE, COMPLIANCE]
  VpcSubnetIds:
    Description: Comma-separated private subnets with a NAT gateway, for the functions that call hubs and receivers. Empty uses no VPC.
    Type: String
    Default: ""
  VpcSecurityGroupIds:
    Type: String
    Default: ""
  VpcId:
    Description: Needed only with VpcRouteTableIds.
    Type: String
    Default: ""
  VpcRouteTableIds:
    Description: Comma-separated route tables of those subnets. They get free gateway endpoints for S3 and DynamoDB, past the NAT gateway. Leave it empty if they have those.
    Type: String
    Default: ""
  DetailedMetrics:
    Description: ENABLED adds the CloudWatch dashboard, and the metrics that feed no alarm.
    Type: String
    Default: DISABLED
    AllowedValues: [ENABLED, DISABLED]
  AlarmEmail:
    Description: An address to subscribe to the alarm topic.
    Type: String
    Default: ""
  OverdueSeconds:
    Description: The age at which an unfinished message or acknowledgement raises its alarm. Below four minutes, nothing counts as old.
    Type: Number
    Default: 3600
    MinValue: 60
  WorkerTimeoutSeconds:
    Description: For process, deliver, ack and ingest. A crashed attempt is taken up again after about this long.
    Type: Number
    Default: 60
    MinValue: 15
    MaxValue: 900
  VisibilityTimeoutSeconds:
    Description: Keep it at six times WorkerTimeoutSeconds. Lambda refuses less than once that.
    Type: Number
    Default: 360
    MinValue: 15
  PollTimeoutSeconds:
    Description: A poll starts calls during the first 55% of this.
    Type: Number
    Default: 90
    MinValue: 15
    MaxValue: 900
  ExpireTimeoutSeconds:
    Description: For the function that carries out `keep_for`. It must have the time to read one day of a namespace's audit.
    Type: Number
    Default: 300
    MinValue: 15
    MaxValue: 900
  ProcessConcurrency:
    Type: Number
    Default: 20
    MinValue: 2
  Schedules:
    Description: DISABLED stops the polls, the sweeps and the erasures of `keep_for`.
    Type: String
    Default: ENABLED
    AllowedValues: [ENABLED, DISABLED]
  RestoredTable:
    Description: A restored table, to use in place of the stack's own. `make deploy RESTORED_TABLE=NAME` sets this and the next.
    Type: String
    Default: ""
  RestoredTableStreamArn:
    Type: String
    Default: ""

Rules:
  RestoredTableHasItsStream:
    RuleCondition: !Not [!Equals [!Ref RestoredTable, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref RestoredTableStreamArn, ""]]
        AssertDescription: RestoredTable needs RestoredTableStreamArn.
  VpcIsWhole:
    RuleCondition: !Not [!Equals [!Ref VpcSubnetIds, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref VpcSecurityGroupIds, ""]]
        AssertDescription: VpcSubnetIds needs VpcSecurityGroupIds.
  EndpointsHaveTheirVpc:
    RuleCondition: !Not [!Equals [!Ref VpcRouteTableIds, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref VpcId, ""]]
        AssertDescription: VpcRouteTableIds needs VpcId.

Conditions:
  OwnsTable: !Equals [!Ref RestoredTable, ""]
  HasKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasEarlierKeys: !Not [!Equals [!Ref EarlierKmsKeyArns, ""]]
  HasAnyKey: !Or [!Condition HasKey, !Condition HasEarlierKeys]
  HasVpc: !And [!Not [!Equals [!Ref VpcSubnetIds, ""]], !Not [!Equals [!Ref VpcSecurityGroupIds, ""]]]
  HasEndpoints: !Not [!Equals [!Ref VpcRouteTableIds, ""]]
  HasDashboard: !Equals [!Ref DetailedMetrics, ENABLED]
  HasAlarmEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  ExpiresObjects: !Not [!Equals [!Ref ObjectRetentionDays, "0"]]
  LocksAudit: !Not [!Equals [!Ref AuditObjectLockDays, "0"]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    # Each message of an ordered queue rings for the next, which Lambda would take for a loop and cut at 16.
    RecursiveLoop: Allow
    Environment:
      Variables:
        GRIDPOST_STACK: !Ref AWS::StackName
        GRIDPOST_TABLE: !If [OwnsTable, !Ref Ledger, !Ref RestoredTable]
        GRIDPOST_DATA_BUCKET: !Ref DataBucket
        GRIDPOST_AUDIT_BUCKET: !Ref AuditBucket
        GRIDPOST_INBOUND_QUEUE_URL: !Ref InboundQueue
        GRIDPOST_RETENTION_DAYS: !Ref LedgerRetentionDays
        GRIDPOST_OBJECT_RETENTION_DAYS: !Ref ObjectRetentionDays
        GRIDPOST_DETAILED_METRICS: !Ref DetailedMetrics
        # Never set on AWS. `sam local invoke` passes on only those of the shell's variables that are named here.
        AWS_ENDPOINT_URL: !Ref AWS::NoValue
        AWS_EC2_METADATA_DISABLED: !Ref AWS::NoValue

Resources:
  # ---------------------------------------------------------------- storage and queues

  Ledger:
    Type: AWS::DynamoDB::Table
    Condition: OwnsTable
    # Its protection would make the rollback of a failed first deployment fail too.
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      DeletionProtectionEnabled: true
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - { AttributeName: pk, AttributeType: S }
        - { AttributeName: sk, AttributeType: S }
        - { AttributeName: shelf, AttributeType: S }
        - { AttributeName: spot, AttributeType: S }
      KeySchema:
        - { AttributeName: pk, KeyType: HASH }
        - { AttributeName: sk, KeyType: RANGE }
      GlobalSecondaryIndexes:
        - IndexName: shelves
          KeySchema:
            - { AttributeName: shelf, KeyType: HASH }
            - { AttributeName: spot, KeyType: RANGE }
          Projection: { ProjectionType: INCLUDE, NonKeyAttributes: [summary] }
      StreamSpecification: { StreamViewType: NEW_AND_OLD_IMAGES }
      TimeToLiveSpecification: { AttributeName: expires_at, Enabled: true }
      PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true }
      SSESpecification:
        SSEEnabled: true
        SSEType: KMS
        KMSMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  DataBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      VersioningConfiguration: { Status: Enabled }
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - BucketKeyEnabled: true
            ServerSideEncryptionByDefault:
              SSEAlgorithm: !If [HasKey, "aws:kms", AES256]
              KMSMasterKeyID: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      LifecycleConfiguration:
        Rules:
          - Id: expire-payloads
            Prefix: payloads/
            Status: !If [ExpiresObjects, Enabled, Disabled]
            ExpirationInDays: !If [ExpiresObjects, !Ref ObjectRetentionDays, 36500]
            NoncurrentVersionExpiration: { NoncurrentDays: 30 }
          - Id: expire-records
            Prefix: records/
            Status: !If [ExpiresObjects, Enabled, Disabled]
            ExpirationInDays: !If [ExpiresObjects, !Ref ObjectRetentionDays, 36500]
            NoncurrentVersionExpiration: { NoncurrentDays: 30 }
          - Id: expire-acknowledgements
            Prefix: acknowledgements/
            Status: !If [ExpiresObjects, Enabled, Disabled]
            ExpirationInDays: !If [ExpiresObjects, !Ref ObjectRetentionDays, 36500]
            NoncurrentVersionExpiration: { NoncurrentDays: 30 }
          # `recover` needs `listed/` and the journal for as long as the table can go back, which is 35 days.
          - Id: expire-listed
            Prefix: listed/
            Status: Enabled
            ExpirationInDays: 40
            NoncurrentVersionExpiration: { NoncurrentDays: 1 }
          # `gridpost submit` deletes its own, unless it is cut short.
          - Id: expire-uploads
            Prefix: uploads/
            Status: Enabled
            ExpirationInDays: 1
            NoncurrentVersionExpiration: { NoncurrentDays: 1 }
          - Id: expire-journal
            Prefix: config/journal/
            Status: Enabled
            ExpirationInDays: 40
            NoncurrentVersionExpiration: { NoncurrentDays: 1 }

  DataBucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref DataBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt DataBucket.Arn, !Sub "${DataBucket.Arn}/*"]
            Condition:
              Bool: { "aws:SecureTransport": "false" }
              # The emulator speaks plain HTTP on loopback. No real account has this number.
              StringNotEquals: { "aws:PrincipalAccount": "000000000000" }

  AuditBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      VersioningConfiguration: { Status: Enabled }
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - BucketKeyEnabled: true
            ServerSideEncryptionByDefault:
              SSEAlgorithm: !If [HasKey, "aws:kms", AES256]
              KMSMasterKeyID: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      LifecycleConfiguration:
        Rules:
          - Id: expire-audit
            Prefix: audit/
            Status: !If [ExpiresObjects, Enabled, Disabled]
            ExpirationInDays: !If [ExpiresObjects, !Ref ObjectRetentionDays, 36500]
            NoncurrentVersionExpiration: { NoncurrentDays: 30 }
      ObjectLockEnabled: !If [LocksAudit, true, !Ref AWS::NoValue]
      ObjectLockConfiguration: !If
        - LocksAudit
        - ObjectLockEnabled: Enabled
          Rule:
            DefaultRetention: { Mode: !Ref AuditObjectLockMode, Days: !Ref AuditObjectLockDays }
        - !Ref AWS::NoValue

  AuditBucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref AuditBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt AuditBucket.Arn, !Sub "${AuditBucket.Arn}/*"]
            Condition:
              Bool: { "aws:SecureTransport": "false" }
              # The emulator speaks plain HTTP on loopback. No real account has this number.
              StringNotEquals: { "aws:PrincipalAccount": "000000000000" }
          # Object Lock alone does not stop delete markers.
          - Effect: Deny
            Principal: "*"
            Action: [s3:DeleteObject, s3:DeleteObjectVersion]
            Resource: !Sub ${AuditBucket.Arn}/*

  InboundQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-integration-service-inbound.fifo
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      VisibilityTimeout: !Ref VisibilityTimeoutSeconds
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  AcknowledgementQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-acknowledgements.fifo
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      # As short as Lambda allows, because the batch of a function that has died holds up its tracks for this long.
      VisibilityTimeout: !Ref WorkerTimeoutSeconds
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  LedgerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Read and write the ledger, but leave the configuration and the datasources to operators.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:DeleteItem]
            Resource:
              - !If [OwnsTable, !GetAtt Ledger.Arn, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${RestoredTable}"]
              - !If [OwnsTable, !Sub "${Ledger.Arn}/index/shelves", !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${RestoredTable}/index/shelves"]
          - Effect: Deny
            Action: [dynamodb:PutItem, dynamodb:DeleteItem]
            Resource: !If [OwnsTable, !GetAtt Ledger.Arn, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${RestoredTable}"]
            Condition:
              ForAnyValue:StringLike: { "dynamodb:LeadingKeys": ["config*", "datasources#*", "owners#*", "handovers#*"] }

  KeyPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasAnyKey
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: Use the stack's KMS key through the services that store its data.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - !If
            - HasKey
            - Effect: Allow
              Action: [kms:Decrypt, kms:GenerateDataKey]
              Resource: !Ref KmsKeyArn
              Condition:
                StringLike: { "kms:ViaService": !Sub "*.${AWS::Region}.amazonaws.com" }
            - !Ref AWS::NoValue
          # A secret's new value, and a ring on a receiver's queue, are still written under the earlier key.
          - !If
            - HasEarlierKeys
            - Effect: Allow
              Action: [kms:Decrypt, kms:GenerateDataKey]
              Resource: !Split [",", !Ref EarlierKmsKeyArns]
              Condition:
                StringLike: { "kms:ViaService": !Sub "*.${AWS::Region}.amazonaws.com" }
            - !Ref AWS::NoValue

  VpcPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasVpc
    Properties:
      Description: Let Lambda keep the functions' network interfaces.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - ec2:AssignPrivateIpAddresses
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSubnets
              - ec2:UnassignPrivateIpAddresses
            Resource: "*"

  S3Endpoint:
    Type: AWS::EC2::VPCEndpoint
    Condition: HasEndpoints
    Metadata:
      cfn-lint: { config: { ignore_checks: [W1030] } } # It takes the empty default of VpcId for an id.
    Properties:
      VpcEndpointType: Gateway
      ServiceName: !Sub com.amazonaws.${AWS::Region}.s3
      VpcId: !Ref VpcId
      RouteTableIds: !Split [",", !Ref VpcRouteTableIds]

  DynamoDbEndpoint:
    Type: AWS::EC2::VPCEndpoint
    Condition: HasEndpoints
    Metadata:
      cfn-lint: { config: { ignore_checks: [W1030] } } # It takes the empty default of VpcId for an id.
    Properties:
      VpcEndpointType: Gateway
      ServiceName: !Sub com.amazonaws.${AWS::Region}.dynamodb
      VpcId: !Ref VpcId
      RouteTableIds: !Split [",", !Ref VpcRouteTableIds]

  # ---------------------------------------------------------------- poll

  PollFunction:
    Type: AWS::Serverless::Function
    # In an upgrade `audit` goes first, because it skips the changes that are in a newer format than its own.
    DependsOn: AuditFunction
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: gridpost-functions }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-poll
      Description: Lists and fetches messages from hubs and folders.
      CodeUri: functions
      Role: !GetAtt PollRole.Arn
      MemorySize: 1536
      Timeout: !Ref PollTimeoutSeconds
      VpcConfig: !If
        - HasVpc
        - { SubnetIds: !Split [",", !Ref VpcSubnetIds], SecurityGroupIds: !Split [",", !Ref VpcSecurityGroupIds] }
        - !Ref AWS::NoValue
      Environment:
        Variables: { GRIDPOST_FUNCTION: poll }
      EventInvokeConfig: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 }
      Events:
        EveryMinute:
          Type: ScheduleV2
          Properties:
            Name: !Sub ${AWS::StackName}-poll
            ScheduleExpression: rate(1 minute)
            State: !Ref Schedules
            RetryPolicy: { MaximumRetryAttempts: 0 }

  PollLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-poll
      RetentionInDays: !Ref LogRetentionDays

  PollRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Ref LedgerPolicy
        - !If [HasAnyKey, !Ref KeyPolicy, !Ref AWS::NoValue]
        - !If [HasVpc, !Ref VpcPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: poll
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt PollLogs.Arn
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource:
                  - !Sub ${DataBucket.Arn}/payloads/*
                  - !Sub ${DataBucket.Arn}/listed/*
              - Effect: Allow
                Action: lambda:InvokeFunction # to hand out mailboxes
                Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${AWS::StackName}-poll
              - Effect: Allow
                Action: s3:ListBucket # without it, a missing key reads as "denied"
                Resource: !GetAtt DataBucket.Arn
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource: !GetAtt InboundQueue.Arn
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/hub/*

  # ---------------------------------------------------------------- process

  ProcessFunction:
    Type: AWS::Serverless::Function
    DependsOn: AuditFunction
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: gridpost-functions }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-process
      Description: Resolves, validates, persists, routes and branches.
      CodeUri: functions
      Role: !GetAtt ProcessRole.Arn
      MemorySize: 1536
      Timeout: !Ref WorkerTimeoutSeconds
      VpcConfig: !If
        - HasVpc
        - { SubnetIds: !Split [",", !Ref VpcSubnetIds], SecurityGroupIds: !Split [",", !Ref VpcSecurityGroupIds] }
        - !Ref AWS::NoValue
      Environment:
        Variables: { GRIDPOST_FUNCTION: process }
      Events:
        Rings:
          Type: SQS
          Properties:
            Queue: !GetAtt InboundQueue.Arn
            BatchSize: 10
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: { MaximumConcurrency: !Ref ProcessConcurrency }

  ProcessLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-process
      RetentionInDays: !Ref LogRetentionDays

  ProcessRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Ref LedgerPolicy
        - !If [HasAnyKey, !Ref KeyPolicy, !Ref AWS::NoValue]
        - !If [HasVpc, !Ref VpcPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: process
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ProcessLogs.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${DataBucket.Arn}/payloads/*
                  - !Sub ${DataBucket.Arn}/records/*
                  - !Sub ${DataBucket.Arn}/config/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt DataBucket.Arn
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub ${DataBucket.Arn}/payloads/parts/*
                  - !Sub ${DataBucket.Arn}/records/*
                  - !Sub ${DataBucket.Arn}/set-aside/*
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility, sqs:GetQueueAttributes]
                Resource: !GetAtt InboundQueue.Arn
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource:
                  - !GetAtt InboundQueue.Arn
                  - !GetAtt AcknowledgementQueue.Arn
                  - !Sub arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-receiver-*

  # ---------------------------------------------------------------- deliver

  DeliverFunction:
    Type: AWS::Serverless::Function
    DependsOn: AuditFunction
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: gridpost-functions }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-deliver
      Description: Delivers from the receivers' queues, which `gridpost apply` maps to it.
      CodeUri: functions
      Role: !GetAtt DeliverRole.Arn
      MemorySize: 1536
      Timeout: !Ref WorkerTimeoutSeconds
      VpcConfig: !If
        - HasVpc
        - { SubnetIds: !Split [",", !Ref VpcSubnetIds], SecurityGroupIds: !Split [",", !Ref VpcSecurityGroupIds] }
        - !Ref AWS::NoValue
      Environment:
        Variables: { GRIDPOST_FUNCTION: deliver }

  DeliverLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-deliver
      RetentionInDays: !Ref LogRetentionDays

  DeliverRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Ref LedgerPolicy
        - !If [HasAnyKey, !Ref KeyPolicy, !Ref AWS::NoValue]
        - !If [HasVpc, !Ref VpcPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: deliver
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt DeliverLogs.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${DataBucket.Arn}/payloads/*
                  - !Sub ${DataBucket.Arn}/records/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt DataBucket.Arn
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub ${DataBucket.Arn}/set-aside/*
              - Effect: Allow
                Action: sqs:SendMessage* # for a follow-up, and for a message that `process` sends itself
                Resource: !GetAtt InboundQueue.Arn
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility, sqs:GetQueueAttributes]
                Resource: !Sub arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-receiver-*

  # ---------------------------------------------------------------- ack

  AckFunction:
    Type: AWS::Serverless::Function
    DependsOn: AuditFunction
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: gridpost-functions }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-ack
      Description: Sends acknowledgements and documents to the hubs.
      CodeUri: functions
      Role: !GetAtt AckRole.Arn
      MemorySize: 1536
      Timeout: !Ref WorkerTimeoutSeconds
      VpcConfig: !If
        - HasVpc
        - { SubnetIds: !Split [",", !Ref VpcSubnetIds], SecurityGroupIds: !Split [",", !Ref VpcSecurityGroupIds] }
        - !Ref AWS::NoValue
      Environment:
        Variables: { GRIDPOST_FUNCTION: ack }
      Events:
        Rings:
          Type: SQS
          Properties:
            Queue: !GetAtt AcknowledgementQueue.Arn
            BatchSize: 10
            # No cap: the message groups let two functions serve each hub.
            FunctionResponseTypes: [ReportBatchItemFailures]

  AckLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-ack
      RetentionInDays: !Ref LogRetentionDays

  AckRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Ref LedgerPolicy
        - !If [HasAnyKey, !Ref KeyPolicy, !Ref AWS::NoValue]
        - !If [HasVpc, !Ref VpcPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: ack
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt AckLogs.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource: !Sub ${DataBucket.Arn}/payloads/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt DataBucket.Arn
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub ${DataBucket.Arn}/acknowledgements/*
                  - !Sub ${DataBucket.Arn}/set-aside/*
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:ChangeMessageVisibility, sqs:GetQueueAttributes]
                Resource: !GetAtt AcknowledgementQueue.Arn
              - Effect: Allow
                Action: sqs:SendMessage* # to move a ring onto its hub's track, or off it
                Resource: !GetAtt AcknowledgementQueue.Arn
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/hub/*

  # ---------------------------------------------------------------- audit

  AuditFunction:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: gridpost-functions }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-audit
      Description: Writes audit items from the ledger's stream.
      CodeUri: functions
      Role: !GetAtt AuditRole.Arn
      MemorySize: 512
      Timeout: 60
      Environment:
        Variables: { GRIDPOST_FUNCTION: audit }
      Events:
        Changes:
          Type: DynamoDB
          Properties:
            Stream: !If [OwnsTable, !GetAtt Ledger.StreamArn, !Ref RestoredTableStreamArn]
            StartingPosition: TRIM_HORIZON
            BatchSize: 1000
            MaximumBatchingWindowInSeconds: 5
            BisectBatchOnFunctionError: true
            FilterCriteria:
              Filters:
                - Pattern: '{"dynamodb": {"Keys": {"pk": {"S": [{"prefix": "message#"}, {"prefix": "handovers#"}, "config-history", "heartbeat"]}}}}'

  AuditLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-audit
      RetentionInDays: !Ref LogRetentionDays

  AuditRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !If [HasAnyKey, !Ref KeyPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: audit
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt AuditLogs.Arn
              - Effect: Allow
                Action: [dynamodb:DescribeStream, dynamodb:GetRecords, dynamodb:GetShardIterator, dynamodb:ListStreams]
                Resource: !If [OwnsTable, !GetAtt Ledger.StreamArn, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${RestoredTable}/stream/*"]
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !If [OwnsTable, !GetAtt Ledger.Arn, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${RestoredTable}"]
              - Effect: Allow
                Action: s3:PutObject
                Resource: !Sub ${AuditBucket.Arn}/audit/*

  # ---------------------------------------------------------------- sweep

  SweepFunction:
    Type: AWS::Serverless::Function
    DependsOn: AuditFunction
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: gridpost-functions }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-sweep
      Description: Rings again for overdue work, and publishes the health metrics.
      CodeUri: functions
      Role: !GetAtt SweepRole.Arn
      MemorySize: 512
      Timeout: 60
      Environment:
        Variables: { GRIDPOST_FUNCTION: sweep }
      EventInvokeConfig: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 }
      Events:
        EveryMinute:
          Type: ScheduleV2
          Properties:
            Name: !Sub ${AWS::StackName}-sweep
            ScheduleExpression: rate(1 minute)
            State: !Ref Schedules
            RetryPolicy: { MaximumRetryAttempts: 0 }

  SweepLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-sweep
      RetentionInDays: !Ref LogRetentionDays

  SweepRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Ref LedgerPolicy
        - !If [HasAnyKey, !Ref KeyPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: sweep
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt SweepLogs.Arn
              - Effect: Allow
                Action: [sqs:SendMessage*, sqs:GetQueueAttributes]
                Resource:
                  - !GetAtt InboundQueue.Arn
                  - !GetAtt AcknowledgementQueue.Arn
                  - !Sub arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-receiver-*

  # ---------------------------------------------------------------- ingest

  IngestFunction:
    Type: AWS::Serverless::Function
    DependsOn: AuditFunction
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: gridpost-functions }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-ingest
      Description: Takes messages from applications.
      CodeUri: functions
      Role: !GetAtt IngestRole.Arn
      MemorySize: 1024
      Timeout: !Ref WorkerTimeoutSeconds
      VpcConfig: !If
        - HasVpc
        - { SubnetIds: !Split [",", !Ref VpcSubnetIds], SecurityGroupIds: !Split [",", !Ref VpcSecurityGroupIds] }
        - !Ref AWS::NoValue
      Environment:
        Variables: { GRIDPOST_FUNCTION: ingest }
      FunctionUrlConfig: { AuthType: AWS_IAM }

  IngestLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-ingest
      RetentionInDays: !Ref LogRetentionDays

  IngestRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Ref LedgerPolicy
        - !If [HasAnyKey, !Ref KeyPolicy, !Ref AWS::NoValue]
        - !If [HasVpc, !Ref VpcPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: ingest
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt IngestLogs.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource:
                  - !Sub ${DataBucket.Arn}/payloads/*
                  - !Sub ${DataBucket.Arn}/records/*
                  - !Sub ${DataBucket.Arn}/config/*
                  - !Sub ${DataBucket.Arn}/uploads/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt DataBucket.Arn
              - Effect: Allow
                Action: s3:PutObject
                Resource:
                  - !Sub ${DataBucket.Arn}/payloads/*
                  - !Sub ${DataBucket.Arn}/records/*
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource:
                  - !GetAtt InboundQueue.Arn
                  # For the backlog of a receiver that a best-effort call finds to be back.
                  - !Sub arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-receiver-*

  # ---------------------------------------------------------------- expire
  ExpireFunction:
    Type: AWS::Serverless::Function
    DependsOn: AuditFunction
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: { Binary: gridpost-functions }
    Properties:
      FunctionName: !Sub ${AWS::StackName}-expire
      Description: Erases the readings that are past their namespace's keep_for.
      CodeUri: functions
      Role: !GetAtt ExpireRole.Arn
      MemorySize: 3008
      Timeout: !Ref ExpireTimeoutSeconds
      Environment:
        Variables: { GRIDPOST_FUNCTION: expire }
      EventInvokeConfig: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 }
      Events:
        EveryFiveMinutes:
          Type: ScheduleV2
          Properties:
            Name: !Sub ${AWS::StackName}-expire
            ScheduleExpression: rate(5 minutes)
            State: !Ref Schedules
            RetryPolicy: { MaximumRetryAttempts: 0 }

  ExpireLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${AWS::StackName}-expire
      RetentionInDays: !Ref LogRetentionDays

  ExpireRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: lambda.amazonaws.com }
            Action: sts:AssumeRole
      ManagedPolicyArns:
        - !Ref LedgerPolicy
        - !If [HasAnyKey, !Ref KeyPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: expire
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ExpireLogs.Arn
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObjectVersion]
                Resource:
                  - !Sub ${DataBucket.Arn}/payloads/*
                  - !Sub ${DataBucket.Arn}/records/*
                  - !Sub ${DataBucket.Arn}/acknowledgements/*
                  - !Sub ${DataBucket.Arn}/erasing/*
              - Effect: Allow
                Action: [s3:ListBucket, s3:ListBucketVersions]
                Resource: !GetAtt DataBucket.Arn
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource: !Sub ${AuditBucket.Arn}/audit/*
              - Effect: Allow
                Action: s3:ListBucket
                Resource: !GetAtt AuditBucket.Arn

  # ---------------------------------------------------------------- policies for people and applications
  # They outlive the stack, because IAM refuses to delete a policy that is attached.

  SubmitterPolicy:
    Type: AWS::IAM::ManagedPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: Send messages through the function URL, and in no other way.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: lambda:InvokeFunctionUrl
            Resource: !GetAtt IngestFunction.Arn
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !GetAtt IngestFunction.Arn
            Condition:
              Bool: { "lambda:InvokedViaFunctionUrl": "true" }

  ReadOnlyPolicy:
    Type: AWS::IAM::ManagedPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: Look at every namespace's messages, payloads and audit, and change nothing.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*
          - Effect: Allow
            Action: [dynamodb:BatchGetItem, dynamodb:Query]
            Resource:
              - !If [OwnsTable, !GetAtt Ledger.Arn, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${RestoredTable}"]
              - !If [OwnsTable, !Sub "${Ledger.Arn}/index/shelves", !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${RestoredTable}/index/shelves"]
          - Effect: Allow
            Action: [s3:GetObject, s3:ListBucket]
            Resource: [!GetAtt DataBucket.Arn, !Sub "${DataBucket.Arn}/*", !GetAtt AuditBucket.Arn, !Sub "${AuditBucket.Arn}/*"]
          - Effect: Allow
            Action: s3:ListAllMyBuckets # to find those two when the stack is gone
            Resource: "*"

  EraserPolicy:
    Type: AWS::IAM::ManagedPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: With the operator's policies, run gridpost erase.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:PutObject, s3:DeleteObjectVersion]
            Resource:
              - !Sub ${DataBucket.Arn}/payloads/*
              - !Sub ${DataBucket.Arn}/records/*
              - !Sub ${DataBucket.Arn}/acknowledgements/*
              - !Sub ${DataBucket.Arn}/erasing/*
          - Effect: Allow
            Action: s3:ListBucketVersions
            Resource: !GetAtt DataBucket.Arn

  OperatorPolicy:
    Type: AWS::IAM::ManagedPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: With the read-only policy, run every gridpost command.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:PutItem, dynamodb:DeleteItem]
            Resource: !If [OwnsTable, !GetAtt Ledger.Arn, !Sub "arn:${AWS::Partition}:dynamodb:${AWS::Region}:${AWS::AccountId}:table/${RestoredTable}"]
          - Effect: Allow
            Action: s3:PutObject
            Resource:
              - !Sub ${DataBucket.Arn}/config/*
              - !Sub ${DataBucket.Arn}/payloads/parts/* # what `reassign` sends
              - !Sub ${AuditBucket.Arn}/audit/*
          # For a file that `submit` cannot put in a request.
          - Effect: Allow
            Action: [s3:PutObject, s3:DeleteObjectVersion]
            Resource: !Sub ${DataBucket.Arn}/uploads/*
          - Effect: Allow
            Action: s3:ListBucketVersions
            Resource: !GetAtt DataBucket.Arn
          - Effect: Allow
            Action: sqs:SendMessage*
            Resource:
              - !GetAtt InboundQueue.Arn
              - !GetAtt AcknowledgementQueue.Arn
              - !Sub arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-receiver-*
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: [!GetAtt PollFunction.Arn, !GetAtt DeliverFunction.Arn, !GetAtt IngestFunction.Arn]
          - Effect: Allow
            Action:
              - secretsmanager:CreateSecret
              - secretsmanager:DeleteSecret
              - secretsmanager:DescribeSecret
              - secretsmanager:GetSecretValue
              - secretsmanager:PutSecretValue
              - secretsmanager:RestoreSecret
            Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/*
          - Effect: Allow
            Action: cloudformation:UpdateTerminationProtection
            Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*
          # The rest lets `apply` keep the receivers' stack.
          - Effect: Allow
            Action:
              - cloudformation:ContinueUpdateRollback
              - cloudformation:CreateStack
              - cloudformation:DeleteStack
              - cloudformation:DescribeStackEvents
              - cloudformation:DescribeStacks
              - cloudformation:GetTemplate
              - cloudformation:RollbackStack
              - cloudformation:UpdateStack
            Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}-receivers/*
          - Effect: Allow
            Action:
              - sqs:CreateQueue
              - sqs:DeleteQueue
              - sqs:GetQueueAttributes
              - sqs:GetQueueUrl
              - sqs:ListQueueTags
              - sqs:SetQueueAttributes
              - sqs:TagQueue
            Resource: !Sub arn:${AWS::Partition}:sqs:${AWS::Region}:${AWS::AccountId}:${AWS::StackName}-receiver-*
          - Effect: Allow
            Action: [lambda:CreateEventSourceMapping, lambda:DeleteEventSourceMapping, lambda:UpdateEventSourceMapping]
            Resource: "*"
            Condition:
              ArnEquals: { "lambda:FunctionArn": !GetAtt DeliverFunction.Arn }
          # CloudFormation reads a mapping until it is gone, and one that is gone has no ARN to be authorised against.
          - Effect: Allow
            Action: [lambda:GetEventSourceMapping, lambda:GetAccountSettings]
            Resource: "*"
          - Effect: Allow
            Action: [lambda:AddPermission, lambda:GetPolicy, lambda:RemovePermission]
            Resource: !GetAtt IngestFunction.Arn
          - Effect: Allow
            Action: [lambda:ListTags, lambda:TagResource]
            Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:event-source-mapping:*
          - Effect: Allow
            Action:
              - iam:CreatePolicy
              - iam:CreatePolicyVersion
              - iam:DeletePolicy
              - iam:DeletePolicyVersion
              - iam:GetPolicy
              - iam:GetPolicyVersion
              - iam:ListEntitiesForPolicy
              - iam:ListPolicyVersions
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${AWS::StackName}-receivers-*
          - Effect: Allow
            Action: [iam:AttachRolePolicy, iam:DetachRolePolicy]
            Resource: [!GetAtt PollRole.Arn, !GetAtt ProcessRole.Arn, !GetAtt DeliverRole.Arn, !GetAtt AckRole.Arn, !GetAtt IngestRole.Arn]
            Condition:
              ArnLike: { "iam:PolicyARN": !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${AWS::StackName}-receivers-*" }

  # ---------------------------------------------------------------- being told

  AlarmTopic:
    Type: AWS::SNS::Topic
    Properties:
      TopicName: !Sub ${AWS::StackName}-alarms

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasAlarmEmail
    Properties:
      TopicArn: !Ref AlarmTopic
      Protocol: email
      Endpoint: !Ref AlarmEmail

  FailedMessagesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-failed-messages
      AlarmDescription: A message needs an operator. See docs/runbook.md#failed-messages
      Namespace: gridpost
      MetricName: FailedMessages
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  RefusedMessagesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-refused-messages
      AlarmDescription: A hub has refused a document. See docs/runbook.md#refused-messages
      Namespace: gridpost
      MetricName: RefusedMessages
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  UnheardRejectionsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-unheard-rejections
      AlarmDescription: A message was rejected, and its sender was not told. See docs/runbook.md#unheard-rejections
      Namespace: gridpost
      MetricName: UnheardRejections
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  MissingDataAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-missing-data
      AlarmDescription: Too few points have all of yesterday's readings. See docs/runbook.md#missing-data
      Namespace: gridpost
      MetricName: IncompleteDays
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  OtherConcernsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-other-concerns
      AlarmDescription: gridpost status has asked for an operator for an hour. See docs/runbook.md#other-concerns
      Namespace: gridpost
      MetricName: OtherConcerns
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 12
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  OldMessageAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-old-message
      AlarmDescription: A message has been unfinished for too long. See docs/runbook.md#old-message
      Namespace: gridpost
      MetricName: OldestUnfinishedSeconds
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref OverdueSeconds
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  OverdueAcknowledgementAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-overdue-acknowledgement
      AlarmDescription: A sender has not been answered. See docs/runbook.md#overdue-acknowledgement
      Namespace: gridpost
      MetricName: OldestAcknowledgementSeconds
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref OverdueSeconds
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  NoSuccessfulPollAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-no-successful-poll
      AlarmDescription: A connection is 15 minutes late with a successful poll. See docs/runbook.md#no-successful-poll
      Namespace: gridpost
      MetricName: PollOverdueSeconds
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 900
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  CertificateExpiryAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-certificate-expiry
      AlarmDescription: A hub certificate expires within 30 days. See docs/runbook.md#certificate-expiry
      Namespace: gridpost
      MetricName: CertificateDaysLeft
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Minimum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: LessThanThreshold
      Threshold: 30
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  AuditLagAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-audit-lag
      AlarmDescription: The audit is 15 minutes behind the ledger. See docs/runbook.md#audit-lag
      Namespace: AWS/Lambda
      MetricName: IteratorAge
      Dimensions: [{ Name: FunctionName, Value: !Ref AuditFunction }]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 900000
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  # IteratorAge comes only with invocations, so it says nothing when the mapping is off or cannot read the stream.
  SilentAuditAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-silent-audit
      AlarmDescription: The audit has not seen the sweep's heartbeat for 15 minutes. See docs/runbook.md#silent-audit
      Namespace: gridpost
      MetricName: AuditHeartbeats
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  SilentSweepAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${AWS::StackName}-silent-sweep
      AlarmDescription: No sweep has finished for ten minutes, so the other alarms are blind. See docs/runbook.md#silent-sweep
      Namespace: gridpost
      MetricName: Sweeps
      Dimensions: [{ Name: Stack, Value: !Ref AWS::StackName }]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]
      OKActions: [!Ref AlarmTopic]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Condition: HasDashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub
        - |
          {"widgets": [
            {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Traffic", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
              ["gridpost", "MessagesFetched", "Stack", "${AWS::StackName}"],
              ["gridpost", "AuditItems", "Stack", "${AWS::StackName}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Backlog", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
              ["gridpost", "UnfinishedMessages", "Stack", "${AWS::StackName}"],
              ["gridpost", "FailedMessages", "Stack", "${AWS::StackName}"],
              ["gridpost", "AwaitingMessages", "Stack", "${AWS::StackName}"],
              ["gridpost", "RefusedMessages", "Stack", "${AWS::StackName}"],
              ["gridpost", "UnheardRejections", "Stack", "${AWS::StackName}"],
              ["gridpost", "FailedAcknowledgements", "Stack", "${AWS::StackName}"],
              ["gridpost", "ReceiversDown", "Stack", "${AWS::StackName}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Points with all of yesterday", "region": "${AWS::Region}", "metrics": [
              [{"id": "shares", "expression": "SEARCH('{gridpost,MessageType,Namespace,Stack} MetricName=\"CompleteShare\" Stack=\"${AWS::StackName}\"', 'Minimum')"}]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Seconds behind", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
              ["gridpost", "OldestUnfinishedSeconds", "Stack", "${AWS::StackName}"],
              ["gridpost", "OldestAcknowledgementSeconds", "Stack", "${AWS::StackName}"],
              ["gridpost", "PollOverdueSeconds", "Stack", "${AWS::StackName}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Trouble", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
              ["gridpost", "PollErrors", "Stack", "${AWS::StackName}"],
              ["gridpost", "RingsRepeated", "Stack", "${AWS::StackName}"],
              ["gridpost", "RingsSetAside", "Stack", "${AWS::StackName}"],
              ["gridpost", "AuditItemsSkipped", "Stack", "${AWS::StackName}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Function errors", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-poll"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-process"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-deliver"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-ack"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-audit"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-sweep"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-ingest"],
              ["AWS/Lambda", "Errors", "FunctionName", "${AWS::StackName}-expire"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Function throttles", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
              ["AWS/Lambda", "Throttles", "FunctionName", "${AWS::StackName}-poll"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${AWS::StackName}-process"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${AWS::StackName}-deliver"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${AWS::StackName}-ack"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${AWS::StackName}-audit"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${AWS::StackName}-sweep"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${AWS::StackName}-ingest"],
              ["AWS/Lambda", "Throttles", "FunctionName", "${AWS::StackName}-expire"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Table throttles", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
              ["AWS/DynamoDB", "ReadThrottleEvents", "TableName", "${Table}"],
              ["AWS/DynamoDB", "WriteThrottleEvents", "TableName", "${Table}"]]}},
            {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Certificate days left", "region": "${AWS::Region}", "stat": "Minimum", "metrics": [
              ["gridpost", "CertificateDaysLeft", "Stack", "${AWS::StackName}"]]}}
          ]}
        - Table: !If [OwnsTable, !Ref Ledger, !Ref RestoredTable]

Outputs:
  LedgerTable:
    Value: !If [OwnsTable, !Ref Ledger, !Ref RestoredTable]
  ObjectRetentionDays:
    Value: !Ref ObjectRetentionDays
  LedgerFormat:
    Value: "3"
  DataBucket:
    Value: !Ref DataBucket
  AuditBucket:
    Value: !Ref AuditBucket
  InboundQueueUrl:
    Value: !Ref InboundQueue
  LedgerRetentionDays:
    Value: !Ref LedgerRetentionDays
  VisibilityTimeoutSeconds:
    Value: !Ref VisibilityTimeoutSeconds
  PollRoleName:
    Value: !Ref PollRole
  ProcessRoleName:
    Value: !Ref ProcessRole
  DeliverRoleName:
    Value: !Ref DeliverRole
  AckRoleName:
    Value: !Ref AckRole
  IngestRoleName:
    Value: !Ref IngestRole
  IngestUrl:
    Value: !GetAtt IngestFunctionUrl.FunctionUrl
  AlarmTopicArn:
    Value: !Ref AlarmTopic
  SubmitterPolicyArn:
    Value: !Ref SubmitterPolicy
  ReadOnlyPolicyArn:
    Value: !Ref ReadOnlyPolicy
  OperatorPolicyArn:
    Value: !Ref OperatorPolicy
  EraserPolicyArn:
    Value: !Ref EraserPolicy
  KmsKeyArn:
    Condition: HasKey
    Value: !Ref KmsKeyArn
  KeyPolicyArn:
    Condition: HasAnyKey
    Value: !Ref KeyPolicy
  VpcPolicyArn:
    Condition: HasVpc
    Value: !Ref VpcPolicy
  ProcessConcurrency:
    Value: !Ref ProcessConcurrency
