<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report.xsd" name="shop.PriceTest" time="0.265" tests="3" errors="0" skipped="1" failures="0">
  <testcase name="sum" classname="shop.PriceTest" time="0.006"/>
  <testcase name="zero" classname="shop.PriceTest" time="0"/>
  <testcase name="later" classname="shop.PriceTest" time="0">
    <skipped/>
  </testcase>
</testsuite>