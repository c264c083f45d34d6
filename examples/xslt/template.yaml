AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: A gridpost mapping function that runs XSLT 1.0.

Resources:
  Xslt:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: function
      Handler: handler.handler
      Runtime: python3.13
      MemorySize: 512
      Timeout: 20

Outputs:
  FunctionArn:
    Description: The interface's function_arn.
    Value: !GetAtt Xslt.Arn
