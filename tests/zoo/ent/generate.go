// Package ent is generated from the zoo: a schema with every kind of key, column and rule.
package ent

//go:generate go tool entshard generate --feature privacy,intercept,sql/upsert,sql/modifier,sql/lock ./schema
