# frozen_string_literal: true

require 'stratrace/native'
require_relative 'stratrace/provider'
