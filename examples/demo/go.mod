module dlock.example/demo

go 1.27

require dlock.example/dlock v0.0.0

require (
	golang.org/x/sys v0.51.0 // indirect
	google.golang.org/protobuf v1.36.12 // indirect
)

replace dlock.example/dlock => ../../bindings/go
