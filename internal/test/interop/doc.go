// Package interop exchanges records with Confluent's own serializers, in its Python
// client. Each side holds every case's value by itself, and must read the other's bytes
// as that value. It has only tests, which replay a recorded exchange unless given Python.
package interop
