<?xml version="1.0" encoding="UTF-8"?>
<!-- The class path of Peer.java, which the interop test step compiles. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>io.dlock</groupId>
  <artifactId>dlock-interop</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.redisson</groupId>
      <artifactId>redisson</artifactId>
      <version>4.9.0</version>
    </dependency>
  </dependencies>
</project>
